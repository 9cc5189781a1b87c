import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Literal, NamedTuple

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension

Axes = tuple[int, ...]
Kind = Literal["submanifold", "strided", "transposed"]


def per_axis(name: str, values: Ints, dimension: int, least: int = 1) -> list[int]:
    """A value for each axis, from one value or as many."""
    given = as_ints(name, values)
    if len(given) not in (1, dimension) or not all(least <= value < 2**31 for value in given):
        raise ValueError(
            f"{name} must hold 1 or {dimension} values from {least} to 2^31 - 1, got {values}"
        )
    return given * dimension if len(given) == 1 else given


def count_taps(kernel_size: Sequence[int]) -> int:
    """Refuses a kernel past the limit before anything is allocated for it."""
    return extension.Region.cube(list(kernel_size), [1]).volume(len(kernel_size))


class Window(NamedTuple):
    """How a layer moves over the grid.

    Tap r joins the fine cell `c * stride - padding + r * dilation` to the coarse cell c. The taps
    are numbered with the last axis varying fastest.
    """

    kind: Kind
    size: Axes
    stride: Axes
    padding: Axes
    dilation: Axes

    def steps(self) -> list[Axes]:
        """The offset of each tap, in cells of the fine grid."""
        axes = zip(self.size, self.padding, self.dilation, strict=True)
        return list(itertools.product(*(range(-p, k * d - p, d) for k, p, d in axes)))

    def centre(self) -> int | None:
        """The tap that stays in place, if there is one."""
        return _centre(self)

    def region(self, taps: int, left_out: int | None = None) -> extension.Region:
        """The steps of the first `taps` taps, but for the one that is left out."""
        return _region(self, taps, left_out)

    def output_stride(self, tensor_stride: Axes) -> Axes:
        scale = operator.floordiv if self.kind == "transposed" else operator.mul
        return tuple(map(scale, tensor_stride, self.stride))

    def output_shape(self, shape: list[int], output_padding: Sequence[int] = ()) -> list[int]:
        if self.kind == "submanifold":
            return shape
        geometry = zip(self.size, self.padding, self.dilation, strict=True)
        spans = [d * (k - 1) + 1 - 2 * p for k, p, d in geometry]
        axes = zip(shape, self.stride, spans, output_padding or [0] * len(shape), strict=True)
        if self.kind == "transposed":
            result = [(side - 1) * stride + span + extra for side, stride, span, extra in axes]
        else:
            result = [(side - span) // stride + 1 for side, stride, span, _ in axes]
        if min(result) < 1:
            raise ValueError(
                f"spatial_shape {shape} leaves no output for kernel_size {self.size}, stride "
                f"{self.stride}, padding {self.padding} and dilation {self.dilation}"
            )
        return result


@functools.lru_cache(maxsize=256)
def _centre(window: Window) -> int | None:
    return next((tap for tap, step in enumerate(window.steps()) if not any(step)), None)


@functools.lru_cache(maxsize=256)
def _region(window: Window, taps: int, left_out: int | None) -> extension.Region:
    steps = [list(step) for tap, step in enumerate(window.steps()[:taps]) if tap != left_out]
    return extension.Region.custom(steps, [1])
