"""Gathering and reduction by index: known pitfalls, limits, and seeded property tests."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import voxops
from voxops._testing import Trial
from voxops._testing.case import FLOATS, INDICES
from voxops._testing.families import segments
from voxops._testing.families.gather import check_gather


def column(values, device):
    return torch.tensor(values, dtype=torch.float32, device=device).unsqueeze(1)


def test_an_exported_canvas_may_take_its_samples_from_the_data():
    class Canvas(torch.nn.Module):
        def forward(self, features, cells):
            return voxops.bev_pool(features, cells, (cells[:, 0].max().item() + 1, 2))

    features = column([4, 5], "cpu")
    program = torch.export.export(Canvas(), (features, torch.tensor([[0, 0], [1, 1]]))).module()
    canvas = program(features, torch.tensor([[2, 1], [0, 0]]))
    assert canvas.tolist() == [[[5, 0]], [[0, 0]], [[0, 4]]]


def test_a_canvas_keeps_its_axes_in_order(device):
    features = column([4, 5], device).requires_grad_()
    canvas = voxops.bev_pool(features, torch.tensor([[1, 1, 2]] * 2, device=device), (2, 2, 3))
    assert canvas.tolist() == [[[[0, 0, 0], [0, 0, 0]]], [[[0, 0, 0], [0, 0, 9]]]]
    assert torch.autograd.grad(canvas.sum(), features)[0].tolist() == [[1], [1]]


def test_a_cell_owes_nothing_to_the_cells_before_it(device):
    """A difference of running sums would lose the 1. The other rows lie outside the canvas."""
    cells = torch.tensor([[0, 0, 0], [0, 0, 1], [0, 0, 2], [0, 1, -1], [1, 0, 0]], device=device)
    features = column([1e8, 1, 7, 7, 7], device)
    assert voxops.bev_pool(features, cells, (1, 1, 2)).tolist() == [[[[1e8, 1]]]]
    assert voxops.bev_pool(features[:0], cells[:0], (1, 1, 2)).tolist() == [[[[0, 0]]]]


def test_a_maximum_may_be_negative(device):
    features, index = column([-3, -8], device), torch.tensor([0, 2], device=device)
    maxima, winners = voxops.reduce_by_index(features, index, 3, "max", return_winners=True)
    assert (maxima.tolist(), winners.tolist()) == ([[-3], [0], [-8]], [[0], [-1], [1]])


@pytest.mark.parametrize("reduce", segments.WITH_MIN)
def test_an_empty_segment_is_zero(reduce, device):
    features, offsets = column([4, 4], device), torch.tensor([0, 0, 2], device=device)
    assert voxops.reduce_by_index(features[:0], offsets[:0], 3, reduce).tolist() == [[0]] * 3
    want = [[0], [8 if reduce == "sum" else 4]]
    assert voxops.reduce_by_offsets(features, offsets, reduce).tolist() == want


def test_each_function_takes_either_kind_of_grouping(device):
    features, index = column([1, 2, 4], device), torch.tensor([1, 0, 1], device=device)
    for groups in (voxops.group_by_index(index, 2), voxops.group_points(index[:, None])):
        assert voxops.reduce_by_index(features, groups, reduce="min").tolist() == [[2], [1]]
        assert voxops.dynamic_scatter(features, groups, "sum").features.tolist() == [[2], [5]]
        assert voxops.bev_pool(features, groups, (1, 2)).tolist() == [[[2, 5]]]
        assert voxops.rank_in_group(groups).tolist() == [0, 0, 1]


def test_features_may_change_after_a_gather_whose_weights_are_fixed(device):
    leaf = column([1, 2], device).requires_grad_()
    features, rows = leaf * 1, torch.tensor([[1, 1]], device=device)
    blended = voxops.gather(features, rows, torch.ones(1, 2, device=device))
    features.zero_()
    assert torch.autograd.grad(blended.sum(), leaf)[0].tolist() == [[0], [2]]


def test_the_number_of_rows_and_of_groups_stay_symbolic():
    class Blend(torch.nn.Module):
        def forward(self, features, rows, weights):
            blended = voxops.gather(features, rows, weights)
            return voxops.reduce_by_index(blended, rows[:, 0], features.shape[0], "min")

    def inputs(points, results):
        rows = torch.randint(-1, points, (results, 3))
        return torch.randn(points, 4), rows, torch.randn(results, 3)

    points, results = torch.export.dims("points", "results")
    shapes = {0: points}, {0: results}, {0: results}
    exported = torch.export.export(Blend(), inputs(5, 9), dynamic_shapes=shapes).module()
    compiled = torch.compile(Blend(), backend="eager", fullgraph=True, dynamic=True)
    others = inputs(11, 6)
    assert torch.equal(exported(*others), Blend()(*others))
    assert torch.equal(compiled(*others), Blend()(*others))


ROWS, INDEX = torch.ones(3, 2), torch.zeros(3, dtype=torch.int32)
CELLS = INDEX[:, None].expand(3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: voxops.gather(ROWS.int(), INDEX), "features must be float16"),
        (lambda: voxops.gather(ROWS, ROWS), "rows must be int32 or int64"),
        (lambda: voxops.gather(ROWS[None], INDEX), "rows must start with an axis for the 1 samp"),
        (lambda: voxops.gather(ROWS, CELLS, ROWS.T), r"weights must have shape \[3, 2\]"),
        (lambda: voxops.gather(ROWS, INDEX[0], ROWS[0, 0]), "rows must end with an axis"),
        (lambda: voxops.gather(ROWS, INDEX[0].expand(2**15, 2**15 + 1)), "rows must have at most"),
        (lambda: voxops.gather(ROWS.expand(2**29, 3, 2), INDEX), "features must have at most"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX), "size must be given"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX, -1), "size must not be negative"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX, 2**30 + 1), "at most 1073741824 groups"),
        (lambda: voxops.reduce_by_index(ROWS, CELLS, 2), r"index must have shape \[N\]"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX[:2], 2), "as many rows as index"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX, 2, "mul"), "'sum', 'mean', 'min' or 'max'"),
        (lambda: voxops.reduce_by_index(ROWS, INDEX, 2, return_winners=True), "to have winners"),
        (lambda: voxops.rank_in_group(voxops.group_by_index(INDEX, 2), 3), "that of the grouping"),
        (lambda: voxops.reduce_by_offsets(ROWS, INDEX[:0]), "offsets must not be empty"),
        (lambda: voxops.bev_pool(ROWS, CELLS, (1, 2, 3)), "cells must have a column for each"),
        (lambda: voxops.bev_pool(ROWS, CELLS, (2**32, 2**32)), "shape .* at most 1073741824 cells"),
        (lambda: voxops.bev_pool(ROWS, voxops.group_by_index(INDEX, 5), (2, 3)), "grouping's 5"),
    ],
)
def test_an_error_names_the_argument(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()


@st.composite
def indices(draw, count, size):
    """`count` indices into `size` rows, with gaps both near and at the ends of their dtype."""
    dtype = draw(st.sampled_from(INDICES))
    limits = torch.iinfo(dtype)
    value = st.integers(-1, size) | st.sampled_from([0, 0, limits.min, limits.max])
    return torch.tensor(draw(st.lists(value, min_size=count, max_size=count)), dtype=dtype)


@given(
    data=st.data(),
    sizes=st.tuples(*(st.integers(0, most) for most in (3, 9, 20, 5, 5))),
    dtype=st.sampled_from(FLOATS),
    weighted=st.booleans(),
    channels_first=st.booleans(),
)
def test_a_gather_matches_plain_indexing(data, sizes, dtype, weighted, channels_first, device):
    samples, points, channels, results, terms = sizes
    rows = data.draw(indices(samples * results * terms, points)).view(samples, results, terms)
    trial = Trial("gather", device)
    features = trial.floats(samples, points, channels, dtype=dtype)
    check_gather(trial, features, rows, weighted, channels_first)


@given(
    data=st.data(),
    sizes=st.tuples(*(st.integers(0, most) for most in (40, 9, 6))),
    dtype=st.sampled_from(FLOATS),
    reduce=st.sampled_from(segments.WITH_MIN),
)
def test_a_reduction_matches_a_loop_over_groups(data, sizes, dtype, reduce, device):
    rows, channels, size = sizes
    index, trial = data.draw(indices(rows, size)), Trial("segments", device)
    features = trial.ints(-3, 4, rows, channels).to(dtype)
    segments.check_by_index(trial, features, index, size, reduce)
    ranks = voxops.rank_in_group(index.to(device), size)
    assert ranks.tolist() == segments.ranks_of(index.tolist(), size)


@given(
    bounds=st.lists(st.integers(-3, 23), min_size=1, max_size=8).map(sorted),
    reduce=st.sampled_from(segments.WITH_MIN),
)
def test_offsets_equal_the_index_that_they_spell(bounds, reduce, device):
    features, offsets = torch.randn(20, 3).to(device), torch.tensor(bounds)
    index = (torch.arange(20)[:, None] >= offsets).sum(1) - 1
    assert torch.equal(
        voxops.reduce_by_offsets(features, offsets.to(device), reduce),
        voxops.reduce_by_index(features, index.to(device), len(bounds) - 1, reduce),
    )
