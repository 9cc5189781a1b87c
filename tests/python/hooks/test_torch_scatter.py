"""torch_scatter's reductions, against loops over the elements."""

import itertools
import math

import pytest
import torch
from torch.testing import assert_close

from voxops._hooks import torch_scatter

REDUCTIONS = ["sum", "mean", "mul", "min", "max"]
DTYPES = [torch.float32, torch.int64]
SHAPE, GROUPS = (3, 7, 2), 5


def by_loops(src, index, dim, size, reduce):
    """The values, and the first place of each extreme. `index` has the shape of `src`."""
    shape = [*src.shape]
    shape[dim] = size
    values, places = src.new_zeros(shape), torch.full(shape, src.shape[dim])
    for cell in itertools.product(*map(range, shape)):
        line = (*cell[:dim], slice(None), *cell[dim + 1 :])
        members = (index[line] == cell[dim]).nonzero().flatten()
        group = src[line][members]
        if reduce in ("sum", "mul"):
            values[cell] = group.sum() if reduce == "sum" else group.prod()
        elif len(group) and reduce == "mean":
            values[cell] = group.mean() if group.is_floating_point() else group.sum() // len(group)
        elif len(group):
            first = group.argmin() if reduce == "min" else group.argmax()
            values[cell], places[cell] = group[first], members[first]
    return values, places


def small_numbers(dtype):
    """With many ties, and many means of integers that are negative and not whole."""
    return torch.randint(-3, 3, SHAPE).to(dtype).requires_grad_(dtype.is_floating_point)


def check(result, expected, src):
    assert_close(result.cpu(), expected)
    assert result.is_contiguous()
    if src.requires_grad:
        grad = torch.randn_like(expected)
        assert_close(
            torch.autograd.grad(result.cpu(), src, grad),
            torch.autograd.grad(expected, src, grad, retain_graph=True),
        )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("index_shape", [(7,), (1, 7), (3, 7), SHAPE], ids=str)
def test_scatter_along_a_middle_axis(device, index_shape, reduce, dtype):
    src, index = small_numbers(dtype), torch.randint(GROUPS - 1, index_shape)
    full_index = index.view(-1, 7, index_shape[2] if index.dim() == 3 else 1).expand(SHAPE)
    values, places = by_loops(src, full_index, 1, GROUPS, reduce)
    arguments = src.to(device), index.to(device), -2, None, GROUPS
    check(torch_scatter.scatter(*arguments, reduce), values, src)
    if reduce in ("min", "max"):
        extremes, winners = getattr(torch_scatter, f"scatter_{reduce}")(*arguments)
        check(extremes, values, src)
        assert_close(winners.cpu(), places)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("reduce", ["sum", "mean", "min", "max"])
@pytest.mark.parametrize("indptr", [[[1, 1, 4, 6]], [[0, 2, 7, 7], [1, 1, 4, 6], [0, 0, 0, 7]]])
def test_segments(device, indptr, reduce, dtype):
    src, indptr = small_numbers(dtype), torch.tensor(indptr)
    index = (torch.arange(7).view(1, 7, 1) >= indptr.unsqueeze(1)).sum(2) - 1
    expected, _ = by_loops(src, index.unsqueeze(2).expand(SHAPE), 1, 3, reduce)
    check(
        torch_scatter.segment_csr(src.to(device), indptr.to(device), reduce=reduce), expected, src
    )
    check(
        torch_scatter.segment_coo(src.to(device), index.to(device), None, 3, reduce), expected, src
    )


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_an_empty_group_is_zero_and_a_given_out_takes_part(device, dtype):
    src = torch.tensor([-3, -8], dtype=dtype, device=device)
    index = torch.tensor([0, 2], device=device)
    values, places = torch_scatter.scatter_max(src, index)
    assert (values.tolist(), places.tolist()) == ([-3, 0, -8], [0, 2, 1])

    out = src.new_tensor([-1, -5, -9, 4])
    values, places = torch_scatter.scatter_max(src, index, out=out)
    assert values is out
    assert (out.tolist(), places.tolist()) == ([-1, -5, -8, 4], [2, 2, 1, 2])

    index = torch.tensor([1, 1], device=device)
    results = {"add": [7, -6], "mean": [7, -3], "mul": [7, 120], "min": [7, -8], "max": [7, 5]}
    for reduce, expected in results.items():
        out = src.new_tensor([7, 5])
        assert torch_scatter.scatter(src, index, out=out, reduce=reduce) is out
        assert out.tolist() == expected
    torch_scatter.segment_csr(src, torch.tensor([0, 0, 2], device=device), out)
    assert out.tolist() == [0, -11]


def test_gradients_reach_the_source_and_what_out_held(device):
    src = torch.tensor([1.0, 9], device=device, requires_grad=True)
    start = torch.tensor([5.0, 5], device=device, requires_grad=True)
    index = torch.tensor([0, 1], device=device)
    torch_scatter.scatter_max(src, index, out=start.clone())[0].sum().backward()
    assert (src.grad.tolist(), start.grad.tolist()) == ([0, 1], [1, 0])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_no_rows(device, dtype):
    src = torch.zeros(0, 2, dtype=dtype, device=device)
    index = torch.zeros(0, dtype=torch.int64, device=device)
    assert torch_scatter.scatter_mean(src, index, 0, dim_size=3).tolist() == [[0, 0]] * 3
    assert torch_scatter.scatter_sum(src, index, 0).shape == (0, 2)
    assert [part.shape for part in torch_scatter.scatter_min(src, index, 0)] == [(0, 2)] * 2
    assert torch_scatter.segment_csr(src, index.new_zeros(2), reduce="max").tolist() == [[0, 0]]


def test_large_integers_are_exact_and_nan_spreads(device):
    index = torch.tensor([0, 0], device=device)
    large = torch.tensor([2**60, 2**60 + 1], device=device)
    assert torch_scatter.scatter(large, index, reduce="max").tolist() == [2**60 + 1]
    values, places = torch_scatter.scatter_max(torch.tensor([1, math.nan], device=device), index)
    assert (values.isnan().tolist(), places.tolist()) == ([True], [1])


def test_errors():
    src, index = torch.ones(2), torch.tensor([0, 1])
    with pytest.raises(ValueError, match="reduce must be one of"):
        torch_scatter.scatter(src, index, reduce="median")
    with pytest.raises(NotImplementedError, match=r"scatter_softmax.*torch-scatter"):
        torch_scatter.scatter_softmax(src, index)
