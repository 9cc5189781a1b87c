"""Each sample's summary, given back to its rows."""

from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.target import check_one_manager
from voxops._sparse.tensor import SparseTensor


@opaque
def broadcast(x: SparseTensor, summary: SparseTensor) -> SparseTensor:
    """Give each row the summary of its sample.

    Args:
        x: A sparse tensor with N rows. Its features are not read.
        summary: A result of `global_pool` with features [B, C], of the same manager. It must have a
            row for every sample of `x`. Gradients reach its features.

    Returns:
        A sparse tensor with features [N, C], on the rows of `x`.

    Waits for the device:
        Not if `summary` was pooled from the map of `x`. Otherwise it may wait, to learn the samples
        of `x` and to check that `summary` has them.

    Examples:
        >>> coords = torch.tensor([[0, 0], [0, 1], [1, 5]])
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [3], [7]]), coords)
        >>> voxops.broadcast(x, voxops.global_pool(x, "mean")).F.tolist()
        [[2.0], [2.0], [7.0]]
    """
    check_one_manager([x, summary])
    keys = x.coordinate_map_key._native, summary.coordinate_map_key._native
    return x._sibling(extension.broadcast(x.coordinate_manager._native, *keys, summary.F))
