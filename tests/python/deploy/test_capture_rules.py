"""Each operator gives eager's result on padded rows, whatever they hold, or is refused."""

import pytest
import torch
from torch.nn import functional

import voxops
from captured import Function, check_scenes, poisoned_padding  # noqa: F401 - a fixture
from deployed import NETWORKS, scene

pytestmark = pytest.mark.usefixtures("poisoned_padding")

GRID = [0.5, 0.5, 1.0], [-2, -2, -2, 2, 2, 2]


def scenes(device):
    """The last is too large for the first one's graph."""
    return [scene(rows, device) for rows in (60, 20, 300)]


@pytest.mark.parametrize("name", NETWORKS)
def test_every_kind_of_layer(name, device):
    check_scenes(NETWORKS[name]().to(device), scene(60, device), scenes(device))


def reductions(f, c):
    extremes = f.amax(0), f.amin(), *f.max(0), *c.min(0), f.argmax(0), f[:, 0].argmin(), f.max()
    sums = f.sum(0), f.mean(0), f.mean(), f.norm(dim=0), (1 + f / 99).prod(0), f.T @ f
    return extremes, sums, f.softmax(0), f.cumsum(0), (c > 10).any(0), (c < 11).all(0)


def sizes_as_values(f, c):
    rows = f.shape[0]
    quotients = f / rows, c // (c + 1), c % rows, c // rows
    return quotients, c * rows, torch.full((2,), rows, device=f.device), rows + 1


def joins(f, c):
    some = f[f[:, 0] > 0]
    both = torch.cat([some, f, f[:2]])
    parts = both.split([some.shape[0], f.shape[0], 2])
    return both, parts, functional.pad(some, (1, 0, 2, 1), value=3), torch.stack([f, -f]), f[1:]


def indexing(f, c):
    rows = c[:, 1].long()
    sums = f.new_zeros(12, 4).index_add(0, rows, f)
    cleared = f.clone()
    cleared[f[:, 1] > 0] = 0
    cleared[:, 2] = 1
    looked_up = functional.embedding(rows, sums), f.gather(0, c.long()), f.index_select(0, rows)
    return f[rows], f[-1 - rows], f[rows, c[:, 0]], sums, cleared, (f > 1).nonzero(), looked_up


def host_constants(f, c):
    seven, columns = torch.tensor(7.0), torch.tensor([2, 0])
    written = f.clone()
    written[c[:, 1].long() // 12, c[:, 0].long()] = 3
    written[:, 3] = seven
    return written, torch.where(f > 0, seven, f), f[:, columns], f.masked_fill(f > 0, seven) * seven


def dense_layers(f, c):
    weight = torch.arange(8.0, device=f.device).view(2, 4)
    planes = torch.stack([f.T, f.T.square()])
    mixed = functional.conv1d(planes, weight.unsqueeze(2)), functional.linear(planes.mT, weight)
    return mixed, functional.layer_norm(f, [4]), f.view(-1, 2), f.sort(1).values, f.repeat(1, 2)


def voxelizers(f, c):
    clouds = [f, f[f[:, 3] > 0] / 2]
    scattered = voxops.dynamic_scatter(torch.cat(clouds), voxops.dynamic_voxelize(clouds, *GRID))
    cells = voxops.quantize(f[:, :3], 0.7, features=f, labels=c[:, 0], reduce="max")
    hard = voxops.hard_voxelize(f, *GRID, 2), voxops.hard_voxelize(clouds, *GRID, 3, 40)
    return scattered[:2], cells, hard, voxops.quantize(c, 3)[:3], voxops.unique_rows(c.long())


def boxes(f, c):
    cars = torch.cat([3 * f[:, :3], 1 + f[:, :3].abs(), f[:, 3:]], 1)
    kept = voxops.nms(cars, f[:, 0], 0.1, classes=c[:, 0])
    slots = voxops.nms_padded(cars, f[:, 1], 0.1, max_count=8, score_threshold=0.5)
    inside = voxops.points_in_boxes(3 * f[:, 1:], cars[kept])
    return kept, slots, voxops.box_overlap(cars, cars[kept]), inside


def points(f, c):
    cloud = f[:, :3]
    centres = voxops.gather(cloud, voxops.farthest_points(cloud, 8))
    rows, distances = voxops.nearest_neighbors(cloud, centres, 24)
    near = voxops.ball_query(centres, cloud, 1.0, 3)
    groups = voxops.reduce_by_index(f, c[:, 1], 10, "max"), voxops.rank_in_group(c[:, 1], 10)
    runs = voxops.reduce_by_offsets(f, torch.tensor([0, 5, 40], device=f.device))
    canvas = voxops.bev_pool(f, c, (2, 9, 9))
    return voxops.gather(f, rows), distances, near, voxops.gather(f, 5 * c), groups, runs, canvas


@pytest.mark.parametrize(
    "function",
    [
        reductions,
        sizes_as_values,
        joins,
        indexing,
        host_constants,
        dense_layers,
        voxelizers,
        boxes,
        points,
    ],
    ids=lambda function: function.__name__,
)
def test_operators_on_padded_rows(function, device):
    check_scenes(Function(function), scene(60, device), scenes(device), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda f, c: f.var(0), "aten.var.*across rows"),
        (lambda f, c: f.flip(0), "aten.flip.*across rows"),
        (lambda f, c: f[-2:], "aten.slice.*depends on a number of rows"),
        (lambda f, c: f.T.flatten(), "aten.view.*merges rows"),
        (lambda f, c: f.median(0).values, "aten.median.*not known to ignore"),
        (lambda f, c: f * f.sum().item(), "wait for a value"),
    ],
)
def test_what_would_be_wrong_is_refused_with_its_line(function, cause, device):
    with pytest.raises(NotImplementedError, match=cause) as refusal:
        voxops.capture(Function(function), [scene(60, device)])
    assert "captured.py" in str(refusal.value)


def test_a_model_that_changes_its_argument_is_refused(device):
    with pytest.raises(NotImplementedError, match="in place"):
        voxops.capture(Function(lambda f, c: f.relu_() + 1), [scene(60, device)])
