"""Operators that choose or merge the rows of sparse tensors, and the steps that make maps."""

import sys
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import check_tensors
from voxops._runtime.fake import Tensors, data_dependent_size, empty, plan_handle
from voxops._sparse.functions import listed
from voxops._sparse.target import check_one_manager, check_sparse
from voxops._sparse.tensor import SparseTensor


def prune(x: SparseTensor, mask: Tensor) -> SparseTensor:
    """The rows where the bool `mask` is true, in their order."""
    check_sparse(x)
    check_tensors(mask=mask)
    key, kept = x.coordinate_manager.prune(x.coordinate_map_key, mask)
    return x._sibling(x.F.index_select(0, kept), key)


def union(*tensors: SparseTensor | Sequence[SparseTensor]) -> SparseTensor:
    """The sum of sparse tensors of one manager, on a map with the rows of all."""
    terms: list[SparseTensor] = listed(tensors)
    check_one_manager(terms)
    kinds = [(x.shape[1], x.dtype) for x in terms]
    if len(set(kinds)) != 1:
        raise ValueError(f"union needs tensors with equal channels and dtypes, got {kinds}")
    manager = terms[0].coordinate_manager
    key, places = manager._unite([x.coordinate_map_key for x in terms])
    total = terms[0].F.new_zeros(manager.size(key), terms[0].shape[1])
    for x, rows in zip(terms, places, strict=True):
        total.index_add_(0, rows, x.F)  # No row repeats, so the order of atomics cannot matter.
    return terms[0]._sibling(total, key)


def _some_rows_of(coords: Tensor) -> Tensor:
    """Every network makes a map first, so this is where an ONNX export is refused."""
    if "torch.onnx" in sys.modules and torch.onnx.is_in_onnx_export():
        raise NotImplementedError(
            "ONNX has no operators for sparse tensors. Use voxops.export, and AOTInductor to run "
            "the program without Python."
        )
    return empty(coords, data_dependent_size(coords.shape[0]), coords.shape[1])


def _merged(coords: Tensor, *settings: object) -> Tensors:
    return _some_rows_of(coords), empty(coords, coords.shape[0], dtype=torch.int64)


register_fake("voxops::_coarsen", _merged)
register_fake("voxops::_origins", _merged)
register_fake("voxops::_unite", _merged)


@register_fake("voxops::_narrow_coordinates")
def _narrow_coordinates(coords: Tensor) -> Tensor:
    return empty(coords, *coords.shape, dtype=torch.int32)


@register_fake("voxops::_distinct_coordinates")
def _distinct_coordinates(coords: Tensor) -> Tensors:
    distinct, inverse = _merged(coords)
    return distinct, empty(inverse, distinct.shape[0]), inverse


@register_fake("voxops::_expand")
def _expand(
    coords: Tensor,
    offsets: Sequence[int],
    grid: Sequence[int],
    extent: Sequence[int] | None,
    with_table: bool,
) -> Tensors:
    rows, volume = _some_rows_of(coords), len(offsets) // (coords.shape[1] - 1)
    return rows, empty(rows, rows.shape[0] if with_table else 0, volume)


@register_fake("voxops::_search_plan")
def _search_plan(coords: Tensor) -> Tensor:
    return plan_handle()


@register_fake("voxops::_search_neighbors")
def _search_neighbors(
    coords: Tensor, plan: Tensor | None, queries: Tensor, offsets: Sequence[int]
) -> Tensor:
    return empty(queries, queries.shape[0], len(offsets) // (coords.shape[1] - 1))


@register_fake("voxops::_reverse_neighbors")
def _reverse_neighbors(neighbors: Tensor, rows: int) -> Tensor:
    return empty(neighbors, rows, neighbors.shape[1])
