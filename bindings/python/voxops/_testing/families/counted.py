"""Samples for the operators that `voxops.capture` runs on buffers of a fixed capacity."""

import torch
from torch import Tensor

from voxops._runtime.arguments import accumulator_of
from voxops._runtime.native import ops
from voxops._testing.sample import Calls, Scene, samples

OFFSETS = [-1, 0, 0, 0, 1, 0]


def count_of(s: Scene) -> Tensor:
    """Two thirds of the rows are live."""
    return s.put(torch.tensor(2 * s.rows // 3, dtype=torch.int32))


@samples(ops._counted_distinct.default)
def _counted_distinct(s: Scene) -> Calls:
    sizes = {"count": count_of(s), "capacity": s.rows + 3}
    yield {"rows": s.cells().long(), "stride": None, **sizes}
    yield {"rows": s.coords(), "stride": [2, 3], **sizes}


@samples(ops._counted_expand.default)
def _counted_expand(s: Scene) -> Calls:
    seeds = {"coords": s.coords(), "count": count_of(s), "offsets": OFFSETS, "grid": [2, 1]}
    yield {**seeds, "extent": None, "with_table": True, "capacity": 2 * s.rows + 3}
    yield {**seeds, "extent": [2, 3, 3], "with_table": False, "capacity": 20}


@samples(ops._counted_search_plan.default)
def _counted_search_plan(s: Scene) -> Calls:
    yield {"coords": s.coords(), "count": count_of(s)}


@samples(ops._counted_search.default)
def _counted_search(s: Scene) -> Calls:
    queries = {"queries": s.coords(), "query_count": count_of(s) // 2, "offsets": OFFSETS}
    yield {"coords": s.coords(), "count": count_of(s), "plan": None, **queries}


@samples(ops._counted_group_points.default)
def _counted_group_points(s: Scene) -> Calls:
    yield {"coords": s.cells(), "capacity": s.rows + 3}


@samples(ops._counted_hard_voxelize.default)
def _counted_hard_voxelize(s: Scene) -> Calls:
    grid = {"voxel_size": [0.5], "point_range": [-1.0, -1, -1, 1, 1, 1]}
    limits = {"max_points": 2, "max_voxels": 9, "capacity": 20}
    for starts in (None, count_of(s).unsqueeze(0)):
        yield {"points": s.values(s.rows, 4), **grid, **limits, "sample_starts": starts}


@samples(ops._packed_weight.default)
def _packed_weight(s: Scene) -> Calls:
    yield {"weight": s.values(3, 4, 8), "groups": 1, "usual_rows": 100}


@samples(ops._counted_convolve.default, filled=("output",))
def _counted_convolve(s: Scene) -> Calls:
    wide = accumulator_of(s.dtype)
    operands = {"features": s.values(s.rows, 4), "weight": s.values(3, 4, 8), "groups": 1}
    tables = {"packed": None, "neighbors": s.tables()[0], "plan": None}
    affine = {"scale": s.values(8).to(wide), "shift": s.values(8).to(wide)}
    ending = {"residual": s.values(s.rows, 8), "relu": True, "output": s.values(s.rows, 8)}
    rows = {"count": count_of(s) + s.rows, "usual_rows": 100, "reuses_table": False}
    yield {**operands, **tables, **affine, **ending, **rows}
