"""Operators that choose or merge the rows of sparse tensors."""

from collections.abc import Sequence

from torch import Tensor

from voxops._runtime.arguments import check_tensors
from voxops._sparse.functions import listed
from voxops._sparse.target import check_one_manager, check_sparse
from voxops._sparse.tensor import SparseTensor


def prune(x: SparseTensor, mask: Tensor) -> SparseTensor:
    """The rows where the bool `mask` is true, in their order, on a new map."""
    check_sparse(x)
    check_tensors(mask=mask)
    key, kept = x.coordinate_manager.prune(x.coordinate_map_key, mask)
    return x._sibling(x.F.index_select(0, kept), key)


def union(*tensors: SparseTensor | Sequence[SparseTensor]) -> SparseTensor:
    """The sum of sparse tensors of one manager, on a new map with the rows of all."""
    terms: list[SparseTensor] = listed(tensors)
    check_one_manager(terms)
    kinds = [(x.shape[1], x.dtype) for x in terms]
    if len(set(kinds)) != 1:
        raise ValueError(f"union needs tensors with equal channels and dtypes, got {kinds}")
    manager = terms[0].coordinate_manager
    key, places = manager.union([x.coordinate_map_key for x in terms])
    total = terms[0].F.new_zeros(manager.size(key), terms[0].shape[1])
    for x, rows in zip(terms, places, strict=True):
        total.index_add_(0, rows, x.F)  # No row repeats, so the order of atomics cannot matter.
    return terms[0]._sibling(total, key)
