"""Operators that choose, merge or share out the rows of sparse tensors."""

from collections.abc import Sequence

from torch import Tensor

from voxops._runtime.arguments import check_tensors
from voxops._runtime.opaque import opaque
from voxops._sparse.functions import listed
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor


def _check_one_manager(tensors: Sequence[SparseTensor]) -> None:
    for x in tensors:
        check_sparse(x)
        if x.coordinate_manager is not tensors[0].coordinate_manager:
            raise ValueError("the sparse tensors must share a coordinate_manager")


def prune(x: SparseTensor, mask: Tensor) -> SparseTensor:
    """The rows where the bool `mask` is true, in their order, on a new map."""
    check_sparse(x)
    check_tensors(mask=mask)
    key, kept = x.coordinate_manager.prune(x.coordinate_map_key, mask)
    return x._sibling(x.F.index_select(0, kept), key)


def union(*tensors: SparseTensor | Sequence[SparseTensor]) -> SparseTensor:
    """The sum of sparse tensors of one manager, on a new map with the rows of all."""
    terms: list[SparseTensor] = listed(tensors)
    _check_one_manager(terms)
    kinds = [(x.shape[1], x.dtype) for x in terms]
    if len(set(kinds)) != 1:
        raise ValueError(f"union needs tensors with equal channels and dtypes, got {kinds}")
    manager = terms[0].coordinate_manager
    key, places = manager.union([x.coordinate_map_key for x in terms])
    total = terms[0].F.new_zeros(manager.size(key), terms[0].shape[1])
    for x, rows in zip(terms, places, strict=True):
        total.index_add_(0, rows, x.F)  # No row repeats, so the order of atomics cannot matter.
    return terms[0]._sibling(total, key)


@opaque
def broadcast(x: SparseTensor, summary: SparseTensor) -> SparseTensor:
    """On the rows of `x`, each one's sample's row of `summary`, which `global_pool` gives."""
    _check_one_manager([x, summary])
    keys = x.coordinate_map_key._native, summary.coordinate_map_key._native
    return x._sibling(x.coordinate_manager._native.broadcast(*keys, summary.F))


@opaque
def instance_norm(x: SparseTensor, eps: float = 1e-8) -> SparseTensor:
    """Bring each channel of each sample to mean 0 and biased variance 1."""
    check_sparse(x)
    key = x.coordinate_map_key._native
    return x._sibling(x.coordinate_manager._native.instance_norm(key, x.F, eps))
