"""What voxops' own operators do with padding. The convolution's rule is in run.py."""

import functools
import itertools
import math
from typing import Any

import torch
from torch import Tensor

from voxops._capture.call import RULES, Call, rule
from voxops._capture.padding import Padded
from voxops._runtime.arguments import accumulator_of
from voxops._runtime.native import ops

_INT32 = torch.iinfo(torch.int32)
_GAP = -1


def _ascending(call: Call, offsets: Padded | None) -> Tensor | None:
    """Offsets whose padding repeats the last live one, so that the padded samples are empty."""
    if offsets is None or not offsets.padded_axes:
        return call.plain(offsets)  # type: ignore[no-any-return]
    return call.padding.masked(offsets, 0).cummax(0).values


def _with_masks(fills: dict[str, Any], call: Call) -> Any:
    """The rule of an operator that ignores a row once it holds the fill of its argument."""
    for name, value in call.arguments.items():
        is_matrix = isinstance(value, Padded) and len(value.shape) > 1
        if is_matrix and value.is_padded(-1) and name not in ("rows", "weights"):
            raise NotImplementedError(f"the columns of its {name} vary")
    masked: dict[str, Tensor | None] = {
        name: call.padding.masked(call[name], fill) for name, fill in fills.items()
    }
    batches = [
        name for name in ("point", "query", "box", "pick") if f"{name}_offsets" in call.arguments
    ]
    masked |= {f"{name}_offsets": _ascending(call, call[f"{name}_offsets"]) for name in batches}
    if "offsets" in call.arguments and "order" not in call.arguments:  # They are not a grouping's.
        masked["offsets"] = _ascending(call, call["offsets"])
    return call.execute(**masked)


_FILLS: dict[Any, dict[str, Any]] = {
    # These treat each row by itself, or read a table, which has gaps in its padding.
    ops._aligned_overlap: {},
    ops._batch_norm_inference: {},
    ops._centre_boxes: {},
    ops._convolution_plan: {},
    ops._from_dense: {},
    ops._pairwise_overlap: {},
    ops._pool: {},
    ops._reverse_neighbors: {},
    ops.masked_conv2d: {},
    # These drop a row that is in no group.
    ops._bev_pool: {"index": _GAP},
    ops._group_by_index: {"point_to_voxel": _GAP},
    ops._group_cells: {"index": _GAP},
    ops._instance_norm: {"index": _GAP},
    ops._max_groups: {"point_to_voxel": _GAP},
    ops._rank_in_group: {"index": _GAP},
    ops._reduce_by_index: {"index": _GAP},
    ops._reduce_groups: {"point_to_voxel": _GAP},
    ops._spread_groups: {},
    ops._to_dense: {"coords": _GAP},
    ops._voxel_labels: {"inverse": _GAP},
    ops._weigh_corners: {"table": _GAP},
    # These never pick or find a NaN.
    ops._box_mask: {},
    ops._nms_padded: {"scores": math.nan},
    ops._roi_aware_pool: {"points": math.nan},
    ops.ball_query: {"points": math.nan, "queries": math.nan},
    ops.farthest_points: {"points": math.nan},
    ops.nearest_neighbors: {"points": math.nan, "queries": math.nan},
    ops.points_in_boxes: {"boxes": math.nan},
    ops.roi_point_pool: {"points": math.nan},
}
RULES.update({packet: functools.partial(_with_masks, fills) for packet, fills in _FILLS.items()})


@rule(ops._require)
def _require(call: Call) -> Any:
    call.padding.fail_if(~call.padding.masked(call["holds"], True).all())
    return call["values"]


@rule(ops._narrow_coordinates)
def _narrow_coordinates(call: Call) -> Any:
    wide = call.padding.masked(call["coords"], 0)
    narrow = wide.int()
    call.padding.fail_if((narrow != wide).any())
    return narrow


# Distinct rows.


def _distinct(
    call: Call, rows: Padded, stride: list[int] | None = None
) -> tuple[Tensor, Padded, Padded]:
    """The distinct rows, their index and the inverse."""
    count = call.padding.count(rows.shape[0])
    distinct, index, inverse, tally = ops._counted_distinct.default(
        rows.values, count, stride, call.capacity
    )
    call.report(tally)
    size = call.shapes[0][0]
    return distinct, Padded(index, (size,), rows.shape[0]), Padded(inverse, rows.shape[:1], size)


@rule(ops._distinct_coordinates)
def _distinct_coordinates(call: Call) -> Any:
    return _distinct(call, call["coords"])


@rule(ops.unique_rows)
def _unique_rows(call: Call) -> Any:
    return _distinct(call, call["rows"])[1:]


@rule(ops._coarsen)
def _coarsen(call: Call) -> Any:
    return _distinct(call, call["coords"], call["stride"])[::2]


@rule(ops._unite, ops._origins)
def _sorted_by_sample(call: Call) -> Any:
    coords = call["coords"]
    to_origin = [0] * (int(coords.shape[1]) - 1)
    is_union = call.node.target is ops._unite.default
    rows, _, inverse = _distinct(call, coords, None if is_union else to_origin)
    samples = call.padding.masked(Padded(rows[:, 0], call.shapes[0][:1]), _INT32.max)
    order = samples.argsort(stable=True)
    places = torch.empty_like(order).index_copy_(0, order, call.padding.positions(inverse.bound))
    return rows[order], Padded(places[inverse.values], inverse.shape, inverse.bound)


@rule(ops._quantize_points)
def _quantize_points(call: Call) -> Any:
    points, sizes = call.padding.masked(call["points"], 0), call["voxel_size"]
    sizes = sizes * (points.shape[1] // len(sizes))
    is_whole = not points.is_floating_point() and all(size == int(size) for size in sizes)
    if is_whole:
        exact, sizes = torch.int64, list(map(int, sizes))
    else:
        exact = accumulator_of(points.dtype) if points.is_floating_point() else torch.float64
    # Torch would multiply by the reciprocal of a plain number, and move points on a border.
    divisors = torch.stack([points.new_full((), size, dtype=exact) for size in sizes])
    cells = points.to(exact) // divisors if is_whole else (points.to(exact) / divisors).floor()
    dtype = torch.int64 if call["as_int64"] else torch.int32
    if cells.dtype != dtype:
        lowest = torch.iinfo(dtype).min
        call.padding.fail_if(~((cells >= lowest) & (cells < -float(lowest))).all())
    return _distinct(call, Padded(cells.to(dtype), call["points"].shape))


# Tables.


@rule(ops._expand)
def _expand(call: Call) -> Any:
    coords, *settings = call.plain(list(call.arguments.values()))
    rows, table, tally = ops._counted_expand.default(
        coords, call.count_of("coords"), *settings, call.capacity
    )
    call.report(tally)
    return rows, table


@rule(ops._search_plan)
def _search_plan(call: Call) -> Any:
    return ops._counted_search_plan.default(call["coords"].values, call.count_of("coords"))


@rule(ops._search_neighbors)
def _search_neighbors(call: Call) -> Any:
    coords, plan, queries, offsets = call.plain(list(call.arguments.values()))
    return ops._counted_search.default(
        coords, call.count_of("coords"), plan, queries, call.count_of("queries"), offsets
    )


# Points.


def _sample_starts(call: Call) -> Tensor:
    """int32 [B - 1]: where each sample but the first starts."""
    starts = itertools.accumulate(call["sample_sizes"][:-1])
    counts = [call.padding.count(call.size(start)) for start in starts]
    device = call.padding.device
    return torch.stack(counts) if counts else torch.empty(0, dtype=torch.int32, device=device)


@rule(ops.dynamic_voxelize)
def _dynamic_voxelize(call: Call) -> Any:
    cells = call.execute(sample_sizes=None)
    if call["sample_sizes"] is None:
        return cells
    if len(call["sample_sizes"]) == 1:
        return torch.nn.functional.pad(cells, (1, 0))
    rows = call.padding.positions(call["points"].shape[0])
    samples = torch.searchsorted(_sample_starts(call), rows, out_int32=True, right=True)
    return torch.cat([samples.unsqueeze(1), cells], 1)


@rule(ops.hard_voxelize)
def _hard_voxelize(call: Call) -> Any:
    settings = (call[name] for name in ("voxel_size", "point_range", "max_points", "max_voxels"))
    starts = None if call["sample_sizes"] is None else _sample_starts(call)
    *results, tally = ops._counted_hard_voxelize.default(
        call.padding.masked(call["points"], math.nan), *settings, starts, call.capacity
    )
    call.report(tally)
    return results


@rule(ops.group_points)
def _group_points(call: Call) -> Any:
    coords = call.padding.masked(call["coords"], _GAP)
    *tables, tally = ops._counted_group_points.default(coords, call.capacity)
    call.report(tally)
    return tables


@rule(ops._group_by_offsets)
def _group_by_offsets(call: Call) -> Any:
    offsets = _ascending(call, call["offsets"])
    assert offsets is not None
    return call.execute(offsets=offsets.minimum(call.padding.count(call.size(call["rows"]))))


@rule(ops.gather)
def _gather(call: Call) -> Any:
    features, rows = call["features"], call["rows"]
    if call["weights"] is not None and rows.is_padded(-1):
        raise NotImplementedError("it sums a varying number of rows")
    points = call.padding.count(features.shape[-1 if call["channels_first"] else -2])
    return call.execute(rows=rows.values.where(rows.values < points, _GAP))


@rule(ops._nms)
def _nms(call: Call) -> Any:
    boxes, _, threshold, classes, _, least_score, most = call.plain(list(call.arguments.values()))
    scores = call.padding.masked(call["scores"], math.nan)
    most = len(boxes) if most is None else min(most, len(boxes))
    slots = ops._nms_padded.default(
        boxes, scores, threshold, classes, _ascending(call, call["offsets"]), least_score, most
    ).flatten()
    call.padding.report(call.shapes[0][0], (slots >= 0).sum(dtype=torch.int32))
    places = (slots >= 0).nonzero_static(size=call.capacity, fill_value=len(slots))
    kept = torch.nn.functional.pad(slots, (0, 1))[places.flatten()]
    return Padded(kept, call.shapes[0], call["boxes"].shape[0])
