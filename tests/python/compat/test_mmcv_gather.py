"""mmcv's gathers and grouping modules, on inputs whose right results are plain to see."""

import itertools

import pytest
import torch

from voxops import mmcv
from workloads import along_x, ints


def test_interpolation_sums_the_gradients_of_repeated_rows(device):
    features = torch.tensor([[[10.0, 20.0]]], device=device, requires_grad=True)
    weight = torch.tensor([[[0.5, 0.3, 0.2]] * 2], device=device, requires_grad=True)
    result = mmcv.three_interpolate(features, ints([[[1, 1, 0]] * 2], device), weight)
    assert result.flatten().tolist() == pytest.approx([18, 18])
    strided = torch.tensor([[[1.0, 7, 0, 7]]], device=device)[..., ::2]
    of_features, of_weight = torch.autograd.grad(result, (features, weight), strided)
    assert of_features.flatten().tolist() == pytest.approx([0.2, 0.8])
    assert of_weight.tolist() == [[[20, 20, 10], [0, 0, 0]]]


def test_an_index_out_of_range_gives_zeros(device):
    features = torch.arange(1.0, 7, device=device).view(2, 1, 3)
    indices = ints([[-1, 3, 2], [-1, 0, 3]], device)
    assert mmcv.gather_points(features, indices).tolist() == [[[0, 0, 3]], [[0, 4, 0]]]
    grouped = mmcv.grouping_operation(features, indices[:, None])
    assert grouped.tolist() == [[[[0, 0, 3]]], [[[0, 4, 0]]]]


def test_a_result_is_contiguous_and_may_be_changed_in_place(device):
    """PointNet++ subtracts the centres from it."""
    features = torch.ones(2, 3, 4, device=device, requires_grad=True)
    grouped = mmcv.grouping_operation(features, ints([[[0, 1]] * 5] * 2, device))
    assert grouped.is_contiguous()
    assert grouped.grad_fn.next_functions[0][0].variable is features  # One node, and no view.
    grouped *= 2
    grouped.sum().backward()
    assert features.grad.tolist() == [[[10, 10, 0, 0]] * 3] * 2


def test_stacked_samples_never_read_each_other(device):
    features = torch.tensor([[1.0, -1], [2, -2], [3, -3], [4, -4]], device=device).requires_grad_()
    indices = ints([[1, 2, -1], [0, 0, 0], [-1, 1, 2**31 - 1], [0, 0, 0]], device)
    # The second sample has no points, and the last indices belong to no sample.
    counts = ints([2, 0, 2], device), ints([1, 1, 1], device)
    grouped = mmcv.grouping_operation(features, indices, *counts)
    assert grouped.is_contiguous()
    assert grouped[:, 0].tolist() == [[2, 0, 0], [0, 0, 0], [0, 4, 0], [0, 0, 0]]
    assert torch.equal(grouped[:, 1], -grouped[:, 0])
    assert torch.autograd.grad(grouped.sum(), features)[0][:, 0].tolist() == [0, 1, 0, 1]


def test_a_stack_of_one_sample(device):
    points, centres = along_x([9.0, 1, 1.5], device)[0], along_x([1.0, 99], device)[0]
    counts = ints([3], device), ints([2], device)
    indices = mmcv.ball_query(0.7, 1, 3, points, centres, *counts)
    assert (indices.tolist(), indices.dtype) == ([[1, 2, 1], [-1, 0, 0]], torch.int32)
    indices[1, 2] = 3
    grouped = mmcv.grouping_operation(points, indices, *counts)
    assert grouped[:, 0].tolist() == [[1, 1.5, 1], [0, 9, 0]]
    with pytest.raises(TypeError, match="features_batch_cnt must be an int32 or int64"):
        mmcv.grouping_operation(points, indices, counts[0].float(), counts[1])


def test_an_empty_stacked_ball_reads_nothing_outside(device):
    points, centres = along_x([0.0, 5, 6], device)[0], along_x([0.0, 99], device)[0]
    counts = ints([1, 2], device), ints([1, 1], device)
    indices = mmcv.ball_query(0, 1, 2, points, centres, *counts)
    assert indices.tolist() == [[0, 0], [-1, 0]]
    assert mmcv.grouping_operation(points + 1, indices, *counts)[:, 0].tolist() == [[1, 1], [0, 6]]


def test_grouping_millions_of_indices(device):
    """mmcv goes wrong above 2,097,152 of them."""
    indices = torch.randint(1000, (1, 2**17 + 1, 17), dtype=torch.int32).to(device)
    numbers = torch.arange(1000.0, device=device).view(1, 1, -1)
    assert torch.equal(mmcv.grouping_operation(numbers, indices)[:, 0].int(), indices)


def test_scores_weigh_the_differences_from_the_first_neighbour(device):
    shapes = (2, 4, 3, 2), (2, 5, 2, 3), (2, 5, 2, 3)
    leaves = [torch.randint(-4, 5, shape).float().requires_grad_() for shape in shapes]
    scores, points, centres = leaves
    indices = torch.randint(-1, 6, (2, 4, 3))
    indices[0, 0, 1] = 2**32  # It must not wrap round to 0.
    want = torch.zeros(2, 3, 4, 3)
    for b, m, k in itertools.product(range(2), range(4), range(3)):
        neighbour, centre = indices[b, m, k], indices[b, m, 0]
        if 0 <= neighbour < 5:
            difference = points[b, neighbour] - (centres[b, centre] if 0 <= centre < 5 else 0)
            want[b, :, m, k] = scores[b, m, k] @ difference
    got = mmcv.assign_score_withk(*(x.to(device) for x in (*leaves, indices)))
    assert got.is_contiguous()
    assert torch.equal(got.cpu(), want)
    grad = torch.randint(-3, 4, want.shape).float()
    torch.testing.assert_close(
        torch.autograd.grad(got, leaves, grad.to(device)), torch.autograd.grad(want, leaves, grad)
    )


@pytest.mark.parametrize(("radius", "rows"), [(2, [0, 2, 0]), (None, [2, 0, 1])])
def test_query_and_group(radius, rows, device):
    places = [0.0, 5, 1.5]
    points, centre = along_x(places, device), along_x([1.0], device)
    features = torch.tensor([[[10.0, 11, 12]]], device=device)
    options = {"return_grouped_xyz": True, "return_grouped_idx": True}
    layer = mmcv.QueryAndGroup(radius, 3, normalize_xyz=radius is not None, **options)
    grouped, positions, indices = layer(points, centre, features)
    assert indices.tolist() == [[rows]]
    assert positions[0, 0, 0].tolist() == [places[row] for row in rows]
    offsets = [(places[row] - 1) / (radius or 1) for row in rows]
    assert grouped[0, :, 0].tolist() == [offsets, [0] * 3, [0] * 3, [10 + row for row in rows]]
    without_xyz = mmcv.QueryAndGroup(radius, 3, use_xyz=False)(points, centre, features)
    assert torch.equal(without_xyz, grouped[:, 3:])


def test_uniform_sampling_repeats_each_point_of_a_ball(device):
    points, centres = along_x([9.0, 0, 0.5, 0.2], device), along_x([0.0, 9], device)
    options = {"uniform_sample": True, "return_unique_cnt": True, "return_grouped_idx": True}
    _, counts, indices = mmcv.QueryAndGroup(1, 300, **options)(points, centres)
    assert (counts.tolist(), counts.dtype, counts.device.type) == ([[3, 1]], torch.float32, "cpu")
    assert (indices[0, 0, :3].tolist(), indices.dtype) == ([1, 2, 3], torch.int32)
    assert indices[0, 0].cpu().bincount().tolist() == pytest.approx([0, 100, 100, 100], abs=35)
    assert indices[0, 1].tolist() == [0] * 300


def test_group_all(device):
    points, features = along_x([1.0, 2], device), torch.full((1, 1, 2), 7.0, device=device)
    positions = [[[1, 2]], [[0, 0]], [[0, 0]]]
    assert mmcv.GroupAll()(points, None, features).tolist() == [[*positions, [[7, 7]]]]
    assert mmcv.GroupAll(False)(points, None, features).tolist() == [[[[7, 7]]]]
    assert mmcv.GroupAll(False)(points, None).tolist() == [positions]


ONES, ZEROS = torch.ones(2, 3, 3), torch.zeros(2, 3, 3, dtype=torch.int32)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mmcv.gather_points(ONES, ZEROS), r"indices must have shape \[B, M\]"),
        (lambda: mmcv.grouping_operation(ONES, ONES), "indices must be int32 or int64"),
        (lambda: mmcv.grouping_operation(ONES[0], ZEROS), r"features must be \[B, C, N\]"),
        (lambda: mmcv.grouping_operation(ONES[0], ZEROS[0], ZEROS[0, 0]), "given together"),
        (
            lambda: mmcv.grouping_operation(ONES[0], ZEROS[0], ZEROS[0, 0], ZEROS[:, 0, 0]),
            "must have one length",
        ),
        (lambda: mmcv.three_interpolate(ONES, ZEROS, None), "weight must be a tensor"),
        (lambda: mmcv.assign_score_withk(*[ONES[None]] * 3, ZEROS), "knn_idx must be"),
        (lambda: mmcv.QueryAndGroup(1, 2, return_unique_cnt=True), "needs uniform_sample"),
        (lambda: mmcv.QueryAndGroup(None, 2, normalize_xyz=True), "needs a max_radius"),
        (lambda: mmcv.QueryAndGroup(1, 2, use_xyz=False)(ONES, ONES), "features must be given"),
    ],
)
def test_an_error_names_the_argument(call, message):
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        call()
