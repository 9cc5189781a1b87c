"""References, cases and samples for interpolation, and for its adjoint, splatting."""

import itertools
import math

import torch
from torch import Tensor

import voxops
from voxops._runtime.arguments import widened
from voxops._runtime.native import ops
from voxops._testing import sparse_references as ref
from voxops._testing.case import FLOATS, LAYOUTS, Trial, case
from voxops._testing.families.coordinates import some_cells, tensor_on
from voxops._testing.sample import Calls, Scene, on_sparse, samples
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


# Sample arguments.


@samples(on_sparse(voxops.SparseTensor.features_at_coordinates))
def interpolate(s: Scene) -> Calls:
    yield {**s.sparse(), "query_coordinates": (s.coords() + 0.25).to(s.dtype).requires_grad_()}


@samples(lambda features, coordinates: voxops.TensorField(features, coordinates).splat())
def splat(s: Scene) -> Calls:
    yield {"features": s.leaf(s.rows, 4), "coordinates": s.coords() + 0.25}


@samples(ops._weigh_corners.default)
def _weigh_corners(s: Scene) -> Calls:
    corners = {
        "table": s.tables()[0],
        "weights": widened(s.values(s.rows, 3)).requires_grad_(),
        "rows": s.rows,
    }
    for adjoint in (False, True):
        yield {"features": s.leaf(s.rows, 4), **corners, "adjoint": adjoint}
