"""Worked examples of pooling, and global pooling."""

import pytest
import torch
from grids import as_dict, on_a_line, random_indices, tensor_on, with_repeats

import voxops.spconv as spconv


def gradient_of_the_sum(y, x):
    return torch.autograd.grad(y.features.sum(), x.features)[0].flatten().tolist()


def test_a_maximum_may_be_negative_and_the_stride_is_the_size(device):
    y = spconv.SparseMaxPool1d(2)(on_a_line({0: -1, 1: -2, 3: -5}, 4, device))
    assert (as_dict(y), y.spatial_shape) == ({0: -1, 1: -5}, [2])


def test_a_tie_has_one_winner(device):
    x = on_a_line({0: 3, 1: 3, 2: 3}, 3, device)
    assert sorted(gradient_of_the_sum(spconv.SparseMaxPool1d(3)(x), x)) == [0, 0, 1]


def test_a_mean_and_its_gradient_divide_by_the_rows_that_are_present(device):
    x = on_a_line({0: 1, 2: 5, 4: 7}, 8, device)
    y = spconv.SparseAvgPool1d(4)(x)
    assert (as_dict(y), gradient_of_the_sum(y, x)) == ({0: 3, 1: 7}, [0.5, 0.5, 1])


def test_a_global_mean_keeps_every_channel(device):
    features = torch.tensor([[1.0, 10], [3, 30]], device=device)
    x = on_a_line({0: 0, 1: 0}, 2, device).replace_feature(features)
    assert spconv.SparseGlobalAvgPool()(x).tolist() == [[2, 20]]


@pytest.mark.parametrize("rows", [0, 1, 30])
@pytest.mark.parametrize(("kind", "reduce"), [("Max", torch.amax), ("Avg", torch.mean)])
def test_global_pooling_has_a_row_for_each_sample_of_the_batch(kind, reduce, rows, device):
    indices = with_repeats(random_indices((7, 6), rows)) * torch.tensor([2, 1, 1])
    beyond_the_batch = torch.tensor([[4, 0, 0]])
    x = tensor_on(torch.cat([indices, beyond_the_batch]) if rows else indices, (7, 6), device)
    x.batch_size = 4
    members = [x.features[x.indices[:, 0] == sample] for sample in range(x.batch_size)]
    want = torch.stack([reduce(part, 0) if len(part) else part.sum(0) for part in members])
    got = getattr(spconv, f"SparseGlobal{kind}Pool")()(x)
    torch.testing.assert_close(got, want)
    upstream = torch.randn(want.shape).to(want)
    torch.testing.assert_close(*(torch.autograd.grad(y, x.features, upstream) for y in (got, want)))
