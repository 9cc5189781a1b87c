"""Turns what users pass into what the operators take."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from voxops._runtime.native import extension
from voxops._runtime.tracing import require

Array = Tensor | npt.NDArray[Any]
Ints = int | Sequence[int] | Array
Floats = float | Sequence[float] | Array


def as_tensor(name: str, value: Array) -> Tensor:
    """A tensor, or an array as one. The memory is shared wherever torch can read it in place."""
    if isinstance(value, Tensor):
        return value
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} must be a tensor or a NumPy array, got {type(value).__name__}")
    if value.dtype.kind not in "biufc":
        raise TypeError(f"{name} must hold numbers, got dtype {value.dtype}")
    plain = np.require(value, value.dtype.newbyteorder("="), ["C", "ALIGNED", "WRITEABLE"])
    # An axis of length 1 counts as contiguous whatever its stride, and torch refuses some.
    return torch.from_numpy(plain.ravel()).view(plain.shape)


def like(original: Array, result: Tensor) -> Any:
    """`result` as the kind of array that `original` is."""
    return result if isinstance(original, Tensor) else result.cpu().numpy()


def join_clouds(points: Sequence[Tensor]) -> tuple[Tensor, list[int]]:
    """The clouds of a batch one after another, and the number of points in each."""
    kinds = [(cloud.dim(), cloud.shape[1:], cloud.dtype, cloud.device) for cloud in points]
    if not kinds or any(kind != kinds[0] or kind[0] != 2 for kind in kinds):
        raise ValueError(
            "points must hold one or more [N, C] clouds of one width, dtype and device, got "
            f"{[(list(cloud.shape), cloud.dtype, str(cloud.device)) for cloud in points[:8]]}"
        )
    return torch.cat(list(points)), [cloud.shape[0] for cloud in points]


def as_floats(name: str, values: Floats) -> list[float]:
    """A number or a flat sequence of numbers, as a list."""
    plain: Any = values.tolist() if isinstance(values, (Tensor, np.ndarray)) else values
    several = isinstance(plain, Sequence) and not isinstance(plain, str)
    try:
        return [float(+value) for value in (plain if several else [plain])]  # + refuses strings
    except (TypeError, ValueError):
        raise TypeError(f"{name} must be a number or a sequence of them, got {values!r}") from None


def _whole(value: Any) -> int:
    is_whole_float = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return int(value) if is_whole_float else operator.index(value)


def as_ints(name: str, values: Ints) -> list[int]:
    """A whole number or a flat sequence of them, as a list."""
    if type(values) is int and values.bit_length() <= 63:  # The usual case, on every layer's path.
        return [values]
    plain: Any = values.tolist() if isinstance(values, (Tensor, np.ndarray)) else values
    try:
        ints = [_whole(v) for v in (plain if isinstance(plain, Sequence) else [plain])]
    except TypeError:
        raise TypeError(f"{name} must be an int or a sequence of them, got {values!r}") from None
    if any(value.bit_length() > 63 for value in ints):
        raise ValueError(f"{name} must fit in 64 bits, got {values!r}")
    return ints


def ints_per_axis(name: str, values: Ints, dimension: int) -> list[int]:
    """A positive number for each of `dimension` axes, from one number or as many."""
    return extension.per_axis(name, as_ints(name, values), dimension)


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    """The dtype that a floating one accumulates in: itself, unless it has half precision."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def widened(values: Tensor) -> Tensor:
    """A floating tensor in the dtype that it accumulates in."""
    return values.to(accumulator_of(values.dtype))


def floor_to_int32(name: str, values: Tensor) -> Tensor:
    """The values rounded down, as int32. One that is not finite or does not fit raises."""
    if values.dtype == torch.int32:
        return values
    cells = widened(values.detach()).floor() if values.is_floating_point() else values.long()
    fits = (cells >= -(2**31)) & (cells < 2**31)
    return require(cells.int(), fits, f"{name} must be finite and fit in int32")


def check_tensor(name: str, value: object) -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a tensor, got {type(value).__name__}")


def check_floating(name: str, value: object) -> None:
    if not isinstance(value, Tensor) or not value.is_floating_point():
        got = value.dtype if isinstance(value, Tensor) else type(value).__name__
        raise TypeError(f"{name} must be a floating tensor, got {got}")


def check_tensors(optional: dict[str, object] | None = None, **required: object) -> None:
    """Checks several arguments, given under their names. Those in `optional` may be None."""
    given = {name: value for name, value in (optional or {}).items() if value is not None}
    for name, value in (required | given).items():
        if not isinstance(value, Tensor):  # A call for each argument would cost host time.
            check_tensor(name, value)
