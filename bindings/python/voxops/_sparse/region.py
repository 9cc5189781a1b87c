from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxops._runtime.arguments import Array, Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods


@opaque_methods
class KernelRegion:
    """The cells that a kernel covers. Make one with `cube`, `cross` or `custom`.

    A single size or dilation serves every axis.
    """

    def __init__(self, _kind: str, _shape: list[Any], _dilation: list[int], /) -> None:
        self._recipe = _kind, _shape, _dilation
        self._native: extension.Region = getattr(extension.Region, _kind)(_shape, _dilation)

    @staticmethod
    def cube(size: Ints, dilation: Ints = 1) -> "KernelRegion":
        """The first axis varies fastest. An odd size is centred; an even one runs from 0 up."""
        return KernelRegion("cube", as_ints("kernel_size", size), as_ints("dilation", dilation))

    @staticmethod
    def cross(size: Ints, dilation: Ints = 1) -> "KernelRegion":
        """The centre, then for each axis +1 to +r and -r to -1. Sizes are odd."""
        return KernelRegion("cross", as_ints("kernel_size", size), as_ints("dilation", dilation))

    @staticmethod
    def custom(offsets: Sequence[Sequence[int]] | Array, dilation: Ints = 1) -> "KernelRegion":
        """The rows of a [K, D] matrix, in their order."""
        rows = [as_ints("each of the kernel's offsets", row) for row in offsets]
        return KernelRegion("custom", rows, as_ints("dilation", dilation))

    def offsets(self, dimension: int) -> Tensor:
        """int32 [K, dimension], dilated, in units of the tensor stride."""
        if dimension < 1:
            raise ValueError(f"dimension must be positive, got {dimension}")
        flat = self._native.offsets([1] * dimension)
        return torch.tensor(flat, dtype=torch.int32, device="cpu").view(-1, dimension)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._recipe

    def __repr__(self) -> str:
        kind, shape, dilation = self._recipe
        return f"KernelRegion.{kind}({shape}, dilation={dilation})"


Kernel = Ints | KernelRegion


def layer_region(kernel: Kernel | None, kernel_size: Ints | None, dilation: Ints) -> KernelRegion:
    """The region of a layer, which also takes torch's keywords for a cube."""
    given = kernel_size if kernel is None else kernel
    if given is None or (kernel is not None and kernel_size is not None):
        raise TypeError("give either kernel or kernel_size")
    if not isinstance(given, KernelRegion):
        return KernelRegion.cube(given, dilation)
    if set(as_ints("dilation", dilation)) != {1}:
        raise ValueError(f"dilation belongs in the KernelRegion, got {dilation} beside {given}")
    return given


def as_region(kernel: Kernel) -> KernelRegion:
    return kernel if isinstance(kernel, KernelRegion) else KernelRegion.cube(kernel)
