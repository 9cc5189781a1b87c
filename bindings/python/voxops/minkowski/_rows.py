from typing import Any

from torch import Tensor

import voxops
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._base import MinkowskiModuleBase


class MinkowskiBroadcast(MinkowskiModuleBase):
    """`voxops.broadcast`."""

    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        return voxops.broadcast(input, input_glob)


def _checked_broadcast(x: SparseTensor, summary: SparseTensor) -> SparseTensor:
    """The summary on the rows of `x`. A single channel would otherwise be broadcast silently."""
    spread = voxops.broadcast(x, summary)
    if spread.shape != x.shape:
        raise ValueError(f"input_glob must have {x.shape[1]} channels, got {summary.shape[1]}")
    return spread


class MinkowskiBroadcastAddition(MinkowskiModuleBase):
    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        return input + _checked_broadcast(input, input_glob)


class MinkowskiBroadcastMultiplication(MinkowskiModuleBase):
    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        return input * _checked_broadcast(input, input_glob)


class MinkowskiBroadcastConcatenation(MinkowskiModuleBase):
    def forward(self, input: SparseTensor, input_glob: SparseTensor) -> SparseTensor:
        return voxops.cat(input, voxops.broadcast(input, input_glob))


class MinkowskiPruning(MinkowskiModuleBase):
    """`voxops.prune`."""

    def forward(self, input: SparseTensor, mask: Tensor) -> SparseTensor:
        return voxops.prune(input, mask)


class MinkowskiUnion(MinkowskiModuleBase):
    """`voxops.union`."""

    def forward(self, *inputs: SparseTensor) -> SparseTensor:
        return voxops.union(*inputs)


class MinkowskiInterpolation(MinkowskiModuleBase):
    """`SparseTensor.features_at_coordinates`.

    The flags add, for each corner that is present, its (input row, point) and its weight.
    """

    def __init__(self, return_kernel_map: bool = False, return_weights: bool = False) -> None:
        super().__init__()
        self.return_kernel_map, self.return_weights = return_kernel_map, return_weights

    def forward(self, input: SparseTensor, tfield: Tensor) -> Any:
        check_sparse(input)
        features, corners, weights = input._interpolate(tfield)
        if not (self.return_kernel_map or self.return_weights):
            return features
        present = (corners >= 0).nonzero(as_tuple=True)
        kernel_map = [(corners[present], present[0].int())] if self.return_kernel_map else []
        return features, *kernel_map, *([weights[present]] if self.return_weights else [])
