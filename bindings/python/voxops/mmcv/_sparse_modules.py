"""The tensor and the containers of mmcv's sparse layers, which come from spconv 1."""

from torch import Tensor, nn

from voxops._grid.sequence import GridSequence
from voxops._grid.tensor import GridTensor


class SparseConvTensor(GridTensor):
    """Features [N, C] at int32 indices [N, 1 + D], on `batch_size` grids of `spatial_shape` cells.

    Any attribute may be assigned. All tensors that layers derive from it share its `indice_dict`.
    """


class SparseModule(nn.Module):
    """Marks a module that takes the sparse tensor whole."""


class SparseSequential(GridSequence, SparseModule):
    """Runs its children in turn. A plain module gets a sparse tensor's features, and its result
    replaces them in that very tensor."""

    def _is_sparse(self, module: nn.Module) -> bool:
        return isinstance(module, SparseModule)

    def _rewrap(self, input: GridTensor, features: Tensor) -> GridTensor:
        input.features = features
        return input
