from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxops._runtime.arguments import Array, Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods


@opaque_methods
class KernelRegion:
    """The K offsets at which a convolution or a pooling reads, in the order of the weight.

    Make one with `cube`, `cross` or `custom`, and pass it as `kernel`. An operator multiplies the
    offsets by the tensor stride of its finer side.

    Waits for the device:
        No. A region lies on the host.

    Examples:
        >>> voxops.KernelRegion.cube(2).offsets(2).tolist()
        [[0, 0], [1, 0], [0, 1], [1, 1]]
        >>> voxops.KernelRegion.cross(3, dilation=2).offsets(2).tolist()
        [[0, 0], [2, 0], [-2, 0], [0, 2], [0, -2]]
    """

    def __init__(self, _kind: str, _shape: list[Any], _dilation: list[int], /) -> None:
        self._recipe = _kind, _shape, _dilation
        self._native: extension.Region = getattr(extension.Region, _kind)(_shape, _dilation)

    @staticmethod
    def cube(size: Ints, dilation: Ints = 1) -> "KernelRegion":
        """Return all offsets of a cube, with the first axis varying fastest.

        An odd `size` is centred, and an even one runs from 0 up. `dilation` multiplies the offsets.
        Each is one number, or one for each axis.
        """
        return KernelRegion("cube", as_ints("kernel_size", size), as_ints("dilation", dilation))

    @staticmethod
    def cross(size: Ints, dilation: Ints = 1) -> "KernelRegion":
        """Return the centre, and then for each axis the offsets +1 to +r and -r to -1.

        `size` is 2r + 1, and `dilation` multiplies the offsets. Each is one number, or one for each
        axis.
        """
        return KernelRegion("cross", as_ints("kernel_size", size), as_ints("dilation", dilation))

    @staticmethod
    def custom(offsets: Sequence[Sequence[int]] | Array, dilation: Ints = 1) -> "KernelRegion":
        """Return the rows of `offsets`, an integer matrix [K, D], in order and times `dilation`."""
        rows = [as_ints("each of the kernel's offsets", row) for row in offsets]
        return KernelRegion("custom", rows, as_ints("dilation", dilation))

    def offsets(self, dimension: int) -> Tensor:
        """Return the dilated offsets for `dimension` axes, as int32 [K, dimension] on the CPU."""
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
