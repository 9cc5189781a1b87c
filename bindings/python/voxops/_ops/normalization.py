"""Normalisation of a sparse tensor's channels."""

from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor


@opaque
def instance_norm(x: SparseTensor, eps: float = 1e-8) -> SparseTensor:
    """Bring each channel of each sample to mean 0 and biased variance 1."""
    check_sparse(x)
    key = x.coordinate_map_key._native
    return x._sibling(extension.instance_norm(x.coordinate_manager._native, key, x.F, eps))
