"""Each sample's summary, given back to its rows."""

from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.target import check_one_manager
from voxops._sparse.tensor import SparseTensor


@opaque
def broadcast(x: SparseTensor, summary: SparseTensor) -> SparseTensor:
    """On the rows of `x`, each one's sample's row of `summary`, which `global_pool` gives."""
    check_one_manager([x, summary])
    keys = x.coordinate_map_key._native, summary.coordinate_map_key._native
    return x._sibling(extension.broadcast(x.coordinate_manager._native, *keys, summary.F))
