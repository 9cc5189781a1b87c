"""Tensors with padding, and the bookkeeping of their live rows during one run."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor

from voxops._capture.sizes import Shape, Size, Sizes, on_device


@dataclass(frozen=True, eq=False)
class Padded:
    """A tensor whose live entries come first on each axis."""

    values: Tensor
    shape: Shape
    bound: Size = None
    """The size of an axis on which all of its entries, padded ones too, are safe as indices."""

    def is_padded(self, axis: int) -> bool:
        return bool(self.shape) and not self.shape[axis].is_number

    @property
    def padded_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if self.is_padded(axis)]


class Tally(NamedTuple):
    """How many rows a step has found, for a result of some size."""

    size: Size
    found: Tensor
    is_first: bool
    """Whether the size is a new symbol. If not, the program only assumes that the two agree."""


class Padding:
    """The capacity and the count of each size in one run, and what the host must check after it.

    Attributes:
        tallies: One for each step whose size depends on the data, in order.
        failures: Scalars. If one is not 0, eager mode would have raised.
        conditions: Relations between sizes. The results are right only if all hold.
        reporter: The step that is running, which the run sets.
        reporters: The steps that have added a tally or a failure.
    """

    def __init__(self, device: torch.device, capacities: Sizes, usual: Sizes) -> None:
        self.device, self._capacities, self._usual = device, capacities, usual
        self.tallies: list[Tally] = []
        self.failures: list[Tensor] = []
        self.conditions: set[Any] = set()
        self._counts: dict[Any, tuple[Tensor, object]] = {}
        self._derived: dict[tuple[object, ...], Tensor] = {}
        self.reporter: object = None
        self.reporters: set[object] = set()
        self.lane = 0

    def capacity(self, size: Size) -> int:
        rows = int(size.xreplace(self._capacities))
        if not (size.is_number or size.is_Symbol):
            self.conditions.add(size <= rows)  # A size may fall as its symbols grow.
        return rows

    def usual(self, size: Size) -> int:
        return int(size.xreplace(self._usual))

    def define(self, symbol: Any, count: Tensor) -> None:
        self._counts[symbol] = count, self.reporter

    def definers_of(self, symbols: set[Any]) -> list[object]:
        """The steps that have counted these."""
        return [self._counts[symbol][1] for symbol in symbols if symbol in self._counts]

    def report(self, size: Size, found: Tensor) -> None:
        """Records that the running step has found so many rows for a result of this size."""
        is_first = size.is_Symbol and size not in self._counts
        if is_first:
            self.define(size, found)
        self.tallies.append(Tally(size, found, is_first))
        self.reporters.add(self.reporter)

    def fail_if(self, failed: Tensor) -> None:
        self.failures.append(failed.int())
        self.reporters.add(self.reporter)

    def _once(self, name: str, size: Size, make: Any) -> Tensor:
        """Caches a tensor that follows from a size. Each lane has its own, and so need not wait."""
        key = name, size, self.lane
        if key not in self._derived:
            self._derived[key] = make()
        return self._derived[key]

    def count(self, size: Size) -> Tensor:
        """An int32 scalar on the device. After an overflow it exceeds the capacity."""
        if size.is_Symbol:
            return self._counts[size][0]
        if size.is_number:
            scalar: dict[str, Any] = {"dtype": torch.int32, "device": self.device}
            return self._once("count", size, lambda: torch.full((), int(size), **scalar))
        return self._once("count", size, lambda: on_device(size, self.count))

    def live_count(self, size: Size) -> Tensor:
        """The count, but never more than the capacity."""
        return self._once("live", size, lambda: self.count(size).clamp(0, self.capacity(size)))

    def positions(self, size: Size) -> Tensor:
        rows = self.capacity(size)
        return self._once("positions", size, lambda: torch.arange(rows, device=self.device))

    def is_live(self, size: Size) -> Tensor:
        return self._once("mask", size, lambda: self.positions(size) < self.count(size))

    def masked(self, tensor: Padded, fill: Any, axes: list[int] | None = None) -> Tensor:
        """The values, with `fill` in the padding of these axes, or of all."""
        values = tensor.values
        for axis in tensor.padded_axes:
            if axes is None or axis in axes:
                later_axes = (1,) * (values.dim() - axis - 1)
                values = values.where(self.is_live(tensor.shape[axis]).view(-1, *later_axes), fill)
        return values

    def safe_index(self, index: Padded, size: Size, wraps: bool) -> Tensor:
        """int64 indices into an axis of this size, of which none is out of range. A live one that
        was fails the run. If it `wraps`, a negative one counts from the last live row."""
        if index.bound == size:
            return index.values
        values, count = self.masked(index, 0).long(), self.live_count(size)
        if wraps:
            values = torch.where(values < 0, values + count, values)
        outside = (values < 0) | (values >= count)
        self.fail_if(self.masked(Padded(outside, index.shape), False).any())
        return values.masked_fill(outside, 0)


def unpadded(values: Tensor) -> Padded:
    return Padded(values, tuple(map(sympy.Integer, values.shape)))
