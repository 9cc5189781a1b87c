"""Containers, and the modules that work on features alone."""

from typing import Any

from torch import Tensor, nn

from voxops._grid.sequence import GridSequence
from voxops._grid.tensor import GridTensor
from voxops.nn._normalization import normalize
from voxops.spconv.core import SparseConvTensor

__all__ = [
    "Identity",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "ToDense",
    "is_spconv_module",
]


class SparseModule(nn.Module):
    """Marks a module that takes the sparse tensor whole.

    Frameworks replace its `_version`, `_load_from_state_dict` and `_save_to_state_dict` to convert
    checkpoints, so no layer may define those.
    """

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name


class SparseBatchNorm(nn.BatchNorm1d):
    def forward(self, input: Any) -> Any:
        if isinstance(input, GridTensor):
            return input._sibling(normalize(self, input.features))
        return normalize(self, input)


class SparseReLU(nn.ReLU):
    def forward(self, input: Any) -> Any:
        if isinstance(input, GridTensor):
            return input._sibling(super().forward(input.features))
        return super().forward(input)


class SparseIdentity(nn.Identity):
    pass


class Identity(nn.Module):
    def forward(self, input: Any) -> Any:
        return input


class ToDense(SparseModule):
    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


def is_spconv_module(module: nn.Module) -> bool:
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


class SparseSequential(GridSequence, SparseModule):
    """Runs its children in turn. A module that is not spconv's gets a sparse tensor's features.

    With gradients off, a convolution does the work of a batch norm in evaluation and of a ReLU that
    follow it. Subclasses, and modules with hooks, are always called as usual.
    """

    _NORMS = GridSequence._NORMS | {SparseBatchNorm}
    _RELUS = GridSequence._RELUS | {SparseReLU}

    def _is_sparse(self, module: nn.Module) -> bool:
        return is_spconv_module(module)
