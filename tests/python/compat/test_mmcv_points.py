"""mmcv's sampling and searches keep its conventions, and have none of its faults."""

import math

import pytest
import torch

import voxops
from voxops import mmcv
from voxops._testing.case import FLOATS
from workloads import along_x, assert_same_bits, ints


@pytest.mark.parametrize(
    ("places", "picks"),
    [
        pytest.param([5, 0, 4], [0, 1], id="the origin is not skipped"),
        pytest.param([2, 2, 7], [0, 2, 0, 0, 0], id="the places run out"),
        pytest.param([0, 3, -3], [0, 1], id="a tie"),
        pytest.param([0, 2e5, 3e5], [0, 2], id="beyond a finite infinity"),
        pytest.param([0, math.nan, 1, math.inf, 5], [0, 4, 2, 0], id="not finite"),
    ],
)
def test_sampling(places, picks, device):
    cloud = along_x(places, device)
    got = mmcv.furthest_point_sample(cloud, len(picks))
    assert (got.tolist(), got.dtype) == ([picks], torch.int32)
    distances = (cloud[:, :, None] - cloud[:, None]).square().sum(3)
    assert mmcv.furthest_point_sample_with_dist(distances, len(picks)).tolist() == [picks]


def test_sampling_no_points_is_an_error(device):
    with pytest.raises(RuntimeError, match="points must not be empty"):
        mmcv.furthest_point_sample(along_x([], device), 1)
    assert mmcv.furthest_point_sample(along_x([], device), 0).shape == (1, 0)


def test_sampling_five_million_points(device):
    cloud = torch.zeros(1, 5_000_000, 3, device=device)
    cloud[0, 4_999_998:, 1] = torch.tensor([2.0, -3.0], device=device)
    assert mmcv.furthest_point_sample(cloud, 3).tolist() == [[0, 4_999_999, 4_999_998]]


def test_the_sampler_joins_its_parts(device):
    cloud = along_x([0, 1, 2, 10, 11, 12, 20, 21, 22], device)
    features = torch.tensor([[[0.0, 9, 0] * 3]], device=device, requires_grad=True)
    for last_end in (-1, 9):
        sampler = mmcv.PointsSampler([2, 2, 2], ["F-FPS", "D-FPS", "FS"], [3, 6, last_end])
        picks = sampler(cloud, features)
        assert (picks.tolist(), picks.dtype) == ([[0, 1, 3, 5, 6, 7, 6, 8]], torch.int32)
    assert mmcv.PointsSampler([3])(cloud, None).tolist() == [[0, 8, 4]]


def test_feature_distances_do_not_cancel_or_pick_a_nan(device):
    cloud = 1e4 + torch.rand(2, 200, 3).to(device)
    cloud[0, 0, 1] = math.nan
    sampler = mmcv.PointsSampler([30], ["F-FPS"])
    got = sampler(cloud.double(), torch.full((2, 4, 200), 50.0, device=device))
    assert torch.equal(got, mmcv.furthest_point_sample(cloud.double(), 30))


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (([2, 2], ["D-FPS"], [-1]), "one positive length"),
        (([2], ["FPS"], [-1]), "fps_mod_list"),
        (([2, 2], ["D-FPS"] * 2, [-1, 5]), "-1 only last"),
        (([2, 2], ["D-FPS"] * 2, [3, 2]), "must ascend"),
        (([2], ["D-FPS"], [5]), "within the 4 points"),
        (([2], ["FS"], [-1]), "features must be given"),
    ],
)
def test_the_sampler_refuses(arguments, text):
    with pytest.raises(ValueError, match=text):
        mmcv.PointsSampler(*arguments)(torch.rand(1, 4, 3), None)


@pytest.mark.parametrize(
    ("places", "query", "rows"),
    [
        pytest.param([0, 2e5, 3e5], -2e5, [0, 1, 2], id="beyond a finite infinity"),
        pytest.param([10000, 10000.02, 10000.01], 10000, [0, 2, 1], id="no expanded squares"),
        pytest.param([1, -1, 0, 1], 0, [2, 0, 1, 3], id="ties"),
        pytest.param([5, 1], 0, [1, 0, 0, 0], id="fewer points than k"),
        pytest.param([5, math.nan, 1], 0, [2, 0, 0], id="NaN"),
    ],
)
def test_knn(places, query, rows, device):
    got = mmcv.knn(len(rows), along_x(places, device), along_x([query], device))
    assert (got.tolist(), got.dtype) == ([[[row] for row in rows]], torch.int32)


@pytest.mark.parametrize("k", [128, 3000])
def test_knn_takes_any_k(k, device):
    got = mmcv.knn(k, along_x(range(3500), device), along_x([-1, 4000], device))
    assert got.is_contiguous()
    assert got.tolist() == [[[rank, 3499 - rank] for rank in range(k)]]


def test_knn_transposes_and_defaults_to_the_points(device):
    cloud = torch.rand(2, 40, 3).to(device)
    want = voxops.nearest_neighbors(cloud, cloud, 5)[0].mT
    assert torch.equal(mmcv.knn(5, cloud), want)
    assert torch.equal(mmcv.knn(5, cloud.mT, None, True), want)
    assert torch.equal(mmcv.knn(5, cloud.mT, cloud.mT[..., :7], True), want[..., :7])


@pytest.mark.parametrize(
    ("places", "min_radius", "rows"),
    [
        pytest.param([0.9, 0.1, 5, 1], 0, [0, 1, 0, 0], id="by row, without the rim"),
        pytest.param([5, 0.9, 0.1], 0, [1, 2, 1, 1], id="padded with the first"),
        pytest.param([5, 6], 0, [0, 0], id="empty"),
        pytest.param([0, 0.2, 0.7], 0.5, [0, 2, 0], id="the centre is always found"),
    ],
)
def test_ball_query(places, min_radius, rows, device):
    got = mmcv.ball_query(min_radius, 1, len(rows), along_x(places, device), along_x([0], device))
    assert (got.tolist(), got.dtype) == ([[rows]], torch.int32)


def test_a_stacked_ball_query_counts_from_each_sample_and_marks_empty_balls(device):
    cloud = along_x([0, 0.1, 5, 5, 0.2, 5, 0.3, 5, 5, 5, 5], device)[0]
    centres = along_x([0, 0, 0, 50, 0], device)[0]
    sizes = ints([2, 0, 9], device), ints([1, 1, 2], device)  # The last centre has no sample.
    got = mmcv.ball_query(0.5, 1, 3, cloud, centres, *sizes)
    empty = [-1, 0, 0]
    assert (got.tolist(), got.dtype) == ([[0, 1, 0], empty, [2, 4, 2], empty, empty], torch.int32)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_three_nn_gives_plain_distances_and_pads_with_infinity(dtype, device):
    target = along_x([0], device, dtype).requires_grad_()
    distances, rows = mmcv.three_nn(target, along_x([512, 3], device, dtype))
    assert (distances.tolist(), distances.dtype) == ([[[3, 512, math.inf]]], dtype)
    assert (rows.tolist(), rows.dtype) == ([[[1, 0, 0]]], torch.int32)
    assert not distances.requires_grad


@pytest.mark.parametrize("columns", [4, 64], ids=["as SA-SSD", "as DGCNN"])
def test_nearest_points_are_found_by_all_columns(columns, device):
    source, target = (torch.rand(2, rows, columns, dtype=torch.float64) for rows in (60, 17))
    distances, rows = (target[:, :, None] - source[:, None]).norm(dim=3).topk(3, largest=False)
    offsets = torch.stack([source[b][rows[b]] for b in range(2)]) - target[:, :, None]
    source, target = source.to(device), target.to(device)

    want = distances.to(device), rows.int().to(device)
    torch.testing.assert_close(mmcv.three_nn(target, source), want)
    assert mmcv.knn(3, source, target).mT.tolist() == rows.tolist()
    grouped = mmcv.QueryAndGroup(None, 3)(source, target)
    torch.testing.assert_close(grouped.cpu(), offsets.permute(0, 3, 1, 2))


@pytest.mark.parametrize("columns", [2, 3])
@pytest.mark.parametrize("used", [(0, 1), (0,), (1,)], ids=str)
def test_chamfer_equals_all_pairs_for_unequal_clouds(columns, used, device):
    clouds = [torch.rand(2, rows, columns, dtype=torch.float64) for rows in (70, 23)]
    clouds = [cloud.to(device).requires_grad_() for cloud in clouds]
    squares = (clouds[0][:, :, None] - clouds[1][:, None]).square().sum(3)
    (there, rows_there), (back, rows_back) = squares.min(2), squares.min(1)
    want, got = (there, back, rows_there.int(), rows_back.int()), mmcv.chamfer_distance(*clouds)
    torch.testing.assert_close(got, want)

    def gradients(outputs, leaves):
        loss = sum(outputs[direction].sin().sum() for direction in used)
        return torch.autograd.grad(loss, leaves, retain_graph=True)

    for leaves in (clouds, clouds[:1], clouds[1:]):
        torch.testing.assert_close(gradients(got, leaves), gradients(want, leaves))
    assert_same_bits(gradients(mmcv.chamfer_distance(*clouds), clouds), gradients(got, clouds))


def test_empty_clouds(device):
    some, none = along_x([1, 2], device).requires_grad_(), along_x([], device)
    assert mmcv.knn(2, some, none).shape == (1, 2, 0)
    assert mmcv.ball_query(0, 1, 2, none, some).tolist() == [[[0, 0], [0, 0]]]
    assert mmcv.three_nn(none, some)[0].shape == (1, 0, 3)
    there, back, rows_there, _ = mmcv.chamfer_distance(some, none)
    assert (there.tolist(), rows_there.tolist(), back.shape) == (
        [[math.inf] * 2],
        [[-1] * 2],
        (1, 0),
    )
    assert torch.autograd.grad(there.sum(), some)[0].count_nonzero() == 0


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda wide, fit: mmcv.furthest_point_sample(wide, 2), "points_xyz"),
        (lambda wide, fit: mmcv.furthest_point_sample_with_dist(wide[0], 2), "points_dist"),
        (lambda wide, fit: mmcv.PointsSampler([2])(fit, wide[..., :3]), "features"),
        (lambda wide, fit: mmcv.knn(2, wide[0]), "xyz"),
        (lambda wide, fit: mmcv.knn(2, fit, wide), "center_xyz"),
        (lambda wide, fit: mmcv.ball_query(0, 1, 2, fit, wide), "center_xyz"),
        (
            lambda wide, fit: mmcv.ball_query(0, 1, 2, wide[0], fit[0], *[ints([4], "cpu")] * 2),
            "xyz",
        ),
        (lambda wide, fit: mmcv.three_nn(fit, wide), "source"),
        (lambda wide, fit: mmcv.chamfer_distance(fit, fit[..., :2]), "xyz2"),
    ],
)
def test_a_wrong_shape_is_refused_by_name(call, text):
    with pytest.raises(ValueError, match=f"{text} must have shape"):
        call(torch.rand(1, 4, 4), torch.rand(1, 4, 3))
