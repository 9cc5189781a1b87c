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
    """Keep the rows of a sparse tensor where a mask is true.

    Args:
        x: A sparse tensor with features [N, C]. Gradients reach the rows that are kept.
        mask: bool [N].

    Returns:
        A sparse tensor with the M kept rows in their order, on a new map of the same manager.

    Waits for the device:
        Yes, to learn M.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [5]]), torch.tensor([[0, 0], [0, 1]]))
        >>> voxops.prune(x, x.F[:, 0] > 2).C.tolist()
        [[0, 1]]
    """
    check_sparse(x)
    check_tensors(mask=mask)
    key, kept = x.coordinate_manager.prune(x.coordinate_map_key, mask)
    return x._sibling(x.F.index_select(0, kept), key)


def union(*tensors: SparseTensor | Sequence[SparseTensor]) -> SparseTensor:
    """Add sparse tensors that may have different rows. A missing row counts as 0.

    Args:
        *tensors: Sparse tensors of one manager, or one list of them. Their features [N, C] have one
            C and one dtype, and gradients reach them.

    Returns:
        A sparse tensor with features [M, C], on the rows of all. The rows are grouped by sample,
        and within a sample they come in order of first occurrence.

    Waits for the device:
        Yes, to learn M, unless the manager still has the union of these maps.

    Examples:
        >>> a = voxops.SparseTensor(torch.ones(2, 1), torch.tensor([[0, 0], [0, 1]]))
        >>> coords, manager = torch.tensor([[0, 1], [0, 2]]), a.coordinate_manager
        >>> b = voxops.SparseTensor(torch.ones(2, 1), coords, coordinate_manager=manager)
        >>> total = voxops.union(a, b)
        >>> total.C.tolist(), total.F.tolist()
        ([[0, 0], [0, 1], [0, 2]], [[1.0], [2.0], [1.0]])
    """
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
