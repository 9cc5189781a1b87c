import operator
from collections import OrderedDict
from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from voxops._grid.epilogue import FixedNorm
from voxops._grid.layers import GridConvolution
from voxops._grid.tensor import GridTensor
from voxops._runtime.modules import is_unobserved
from voxops._runtime.opaque import opaque
from voxops.nn._normalization import BatchNorm1d, normalize


def _takes_epilogue(module: nn.Module) -> bool:
    """Only our own classes do, since a subclass may have another `forward`."""
    return (
        isinstance(module, GridConvolution)
        and not module.conv1x1
        and type(module).__module__.startswith("voxops.")
        and is_unobserved(module)
    )


class GridSequence(nn.Module):
    """Runs its children in turn. A plain module gets the features of a sparse tensor.

    With gradients off, a convolution does the work of a batch norm in evaluation and of a ReLU that
    follow it. Any other plain batch norm runs on our own kernel. Subclasses, and modules with
    hooks, are always called as usual.
    """

    _NORMS: ClassVar[frozenset[type]] = frozenset({nn.BatchNorm1d, BatchNorm1d})
    _RELUS: ClassVar[frozenset[type]] = frozenset({nn.ReLU})

    def __init__(self, *modules: Any, **named: nn.Module) -> None:
        super().__init__()
        if len(modules) == 1 and isinstance(modules[0], OrderedDict):
            children = list(modules[0].items())
        else:
            children = [(str(number), module) for number, module in enumerate(modules)]
        for name, module in [*children, *named.items()]:
            self.add(module, name)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        name = str(len(self)) if name is None else name
        if name in self._modules:
            raise KeyError(f"name {name!r} is taken by another module of this sequence")
        self.add_module(name, module)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._modules.values())

    def __getitem__(self, index: int) -> Any:
        return list(self)[operator.index(index)]

    def _is_sparse(self, module: nn.Module) -> bool:
        """Whether the module takes a sparse tensor whole."""
        raise NotImplementedError

    def _rewrap(self, input: GridTensor, features: Tensor) -> GridTensor:
        return input._sibling(features)

    @opaque
    def forward(self, input: Any) -> Any:
        waiting: list[Any] = [*reversed(self._modules.values())]
        may_fold = not torch.is_grad_enabled()
        while waiting:
            module = waiting.pop()
            if not isinstance(input, GridTensor):
                input = module(input)
            elif may_fold and _takes_epilogue(module):
                norm = self._take_norm(waiting, module.out_channels)
                input = module._convolve(input, norm, None, self._take_relu(waiting))
            elif type(module) in self._NORMS and is_unobserved(module):
                relu = self._take_relu(waiting)
                input = self._rewrap(input, normalize(module, input._features, relu))
            elif self._is_sparse(module):
                input = module(input)
            else:
                input = self._rewrap(input, module(input._features))
        return input

    def _take_norm(self, waiting: list[Any], channels: int) -> FixedNorm | None:
        """Removes the next module if it is a batch norm that can be folded."""
        if not waiting or type(waiting[-1]) not in self._NORMS or not is_unobserved(waiting[-1]):
            return None
        norm = FixedNorm.of(waiting[-1])
        if norm is None or norm.mean.shape != (channels,):
            return None
        waiting.pop()
        return norm

    def _take_relu(self, waiting: list[Any]) -> bool:
        is_next = bool(waiting) and type(waiting[-1]) in self._RELUS and is_unobserved(waiting[-1])
        if is_next:
            waiting.pop()
        return is_next
