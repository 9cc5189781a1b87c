"""Functions of sparse tensors."""

import torch

from voxops._grid.rows import Rows
from voxops._ops.scatter import dynamic_scatter
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_traced
from voxops.spconv.core import SparseConvTensor

__all__ = ["sparse_add"]


@opaque
def sparse_add(*tens: SparseConvTensor) -> SparseConvTensor:
    """The sum on the union of the indices, in ascending order.

    It has the keys of the first operand that has as many rows as the union, and otherwise none.
    """
    if not tens or not all(isinstance(x, SparseConvTensor) for x in tens):
        raise TypeError(f"sparse_add takes one or more SparseConvTensors, got {tens!r}")
    kinds = [(x.batch_size, x.spatial_shape, list(x.features.shape[1:])) for x in tens]
    if any(kind != kinds[0] for kind in kinds):
        raise ValueError(
            f"the tensors must have equal batch_size, spatial_shape and channels, got {kinds}"
        )
    for x in tens:
        x._check_attributes()
    indices = torch.cat([x.indices for x in tens]).long()
    # Scatter drops negative cells, so they are moved up and back.
    least = torch.nn.functional.pad(indices, (0, 0, 0, 1)).amin(0)
    summed = dynamic_scatter(torch.cat([x.features for x in tens]), indices - least, "sum")
    union = (summed.coords + least).int()
    result = tens[0]._successor(summed.features, Rows(union), tens[0].spatial_shape)
    # A traced program cannot compare the counts here. A keyed layer does so when it runs.
    covering = (x for x in tens if is_traced(union) or x.features.shape[0] == union.shape[0])
    result.indice_dict = next((x.indice_dict for x in covering), {})
    return result
