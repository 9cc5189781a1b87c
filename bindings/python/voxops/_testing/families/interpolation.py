"""Cases for interpolation, broadcasting and normalisation."""

import itertools
import math

import torch
from torch import Tensor

import voxops
from voxops._testing import sparse_references as ref
from voxops._testing.case import FLOATS, LAYOUTS, Trial, case
from voxops._testing.families.coordinates import some_cells, tensor_on
from voxops._testing.sparse_references import Cell


def some_points(t: Trial, count: int, dimension: int) -> Tensor:
    """At multiples of 1/8, so that their weights are exact."""
    return torch.cat([t.ints(0, 2, count, 1), t.ints(-24, 24, count, dimension) / 8], 1)


def corner_weights(points: Tensor, cells: list[Cell], stride: int) -> Tensor:
    """float64 [points, cells]."""
    grid = ref.as_coords(cells, points.shape[1] - 1).double()
    distances = (points.double()[:, None] - grid).abs()
    return (1 - distances[..., 1:] / stride).clamp_min(0).prod(2) * (distances[..., 0] == 0)


@case(
    "interpolate",
    dimension=(1, 2, 4),
    stride=(1, 2),
    channels=(3,),
    dtype=(torch.float32,),
    count=(0, 50),
)
@case("interpolate", dimension=(3,), stride=(1,), channels=(1, 40), dtype=FLOATS, count=(50,))
def absent_corners_count_as_zero(
    t: Trial, dimension: int, stride: int, channels: int, dtype: torch.dtype, count: int
) -> None:
    cells, points = some_cells(t, dimension, 150, stride), some_points(t, count, dimension)
    features = t.put(t.floats(len(cells), channels, dtype=dtype)).requires_grad_()
    x = voxops.SparseTensor(features, t.put(ref.as_coords(cells, dimension)), stride)
    t.multilinear(
        lambda features: x.with_features(features).features_at_coordinates(t.put(points)),
        lambda features: corner_weights(points, cells, stride) @ features,
        features,
    )


@case("splat", dimension=(1, 3), dtype=FLOATS, count=(0, 50), layout=LAYOUTS[1:])
def onto_every_corner(
    t: Trial, dimension: int, dtype: torch.dtype, count: int, layout: str
) -> None:
    points = some_points(t, count, dimension)
    steps = [row[::-1] for row in itertools.product((0, 1), repeat=dimension)]
    cells = ref.distinct(
        ref.moved(cell, step) for cell in ref.cells_of(points.floor().int()) for step in steps
    )

    def splat(features: Tensor) -> Tensor:
        result = voxops.TensorField(features, t.put(points)).splat()
        t.equal(result.C, ref.as_coords(cells, dimension))
        return result.F

    features = t.put(t.floats(count, 8, dtype=dtype), layout).requires_grad_()
    t.multilinear(splat, lambda features: corner_weights(points, cells, 1).T @ features, features)


@case("interpolate", value=(math.nan, math.inf, 3e9))
def points_are_checked(t: Trial, value: float) -> None:
    x = tensor_on(t, [(0, 0)], torch.ones(1, 1), 1)
    t.raises("points", lambda: x.features_at_coordinates(t.put(torch.tensor([[0, value]]))))


@case("broadcast", dtype=FLOATS, pruned=(False, True))
def each_row_gets_its_own_sample(t: Trial, dtype: torch.dtype, pruned: bool) -> None:
    cells = some_cells(t, 2)
    x = tensor_on(t, cells, t.floats(len(cells), 1), 2)
    origin = voxops.global_pool(x)
    x = voxops.prune(x, x.C[:, 0] != 1) if pruned else x
    rows = [[0, 1, 3].index(cell[0]) for cell in ref.cells_of(x.C)]
    t.multilinear(
        lambda summary: voxops.broadcast(x, origin.with_features(summary)).F,
        lambda summary: summary[rows],
        t.put(t.floats(3, 5, dtype=dtype)).requires_grad_(),
    )


@case("instance_norm", dtype=FLOATS)
def of_each_sample(t: Trial, dtype: torch.dtype) -> None:
    cells = some_cells(t, 2)
    x = tensor_on(t, cells, (3 + t.floats(len(cells), 4)).to(dtype), 2)
    want, samples = x.F.detach().cpu().double().clone(), x.C[:, 0].cpu()
    for sample in (0, 1, 3):
        variance, mean = torch.var_mean(want[samples == sample], 0, correction=0)
        want[samples == sample] = (want[samples == sample] - mean) / (variance + 1e-8).sqrt()
    t.close(voxops.instance_norm(x).F, want, dtype, 16)


@case("batch_norm", dtype=FLOATS[:3], rows=(2, 3001), channels=(3, 96), kept_as=("same", "float32"))
def matches_float64(t: Trial, dtype: torch.dtype, rows: int, channels: int, kept_as: str) -> None:
    layer = voxops.nn.BatchNorm1d(channels, 0.5, 0.25).to(
        dtype if kept_as == "same" else torch.float32
    )
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter.copy_(t.floats(channels))
    exact = torch.nn.BatchNorm1d(channels, 0.5, 0.25).double()
    exact.load_state_dict(layer.state_dict())
    values, grad = (5 + t.floats(rows, channels)).to(dtype), t.floats(rows, channels, dtype=dtype)

    def step(module: torch.nn.Module, x: Tensor, grad: Tensor) -> list[Tensor]:
        y = module(x.requires_grad_())
        return [
            y.detach(),
            *torch.autograd.grad(y, [x, *module.parameters()], grad),
            *module.buffers(),
        ]

    *got, batches = step(layer.to(t.device), t.put(values), t.put(grad))
    want = step(exact, values.double(), grad.double())
    t.equal(batches, 1)
    for result, wanted, terms in zip(got, want, (8, 8, rows, rows, 1, 1), strict=False):
        t.close(result, wanted, result.dtype, 8 * terms)
    exact.load_state_dict(layer.state_dict())
    with torch.no_grad():
        t.close(layer.eval()(t.put(values)), exact.eval()(values.double()), dtype, 64)
