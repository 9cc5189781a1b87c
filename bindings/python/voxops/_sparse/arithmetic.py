"""Arithmetic on the features of sparse tensors and fields."""

import numbers
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from torch import Tensor

Operation = Callable[[Any, Any], Tensor]
Self = TypeVar("Self", bound="Arithmetic")
Plain = Tensor | complex

_PLAIN = Tensor, numbers.Number


class Arithmetic:
    """The other operand is a number, a torch tensor, or an object of the same class."""

    _F: Tensor
    __array_ufunc__ = None  # A NumPy number on the left then leaves the operation to this class.

    def _sibling(self: Self, features: Tensor) -> Self:
        """`with_features`, for features that are known to fit."""
        raise NotImplementedError

    def with_features(self: Self, features: Tensor) -> Self:
        raise NotImplementedError

    def _shares_rows_with(self, other: object) -> bool:
        """Raises an AssertionError, as MinkowskiEngine does, if the two can never be combined."""
        raise NotImplementedError

    def _combine_unaligned(self: Self, other: Any, operation: Operation) -> Self:
        raise AssertionError("the fields must share their coordinate_field_map_key")

    def _combine(self: Self, other: Any, operation: Operation) -> Self:
        if not isinstance(other, Arithmetic) and isinstance(other, _PLAIN):
            return self.with_features(operation(self._F, other))
        if self._shares_rows_with(other):
            return self._sibling(operation(self._F, other._F))
        return self._combine_unaligned(other, operation)

    def _reflect(self: Self, other: Plain, operation: Operation) -> Self:
        if not isinstance(other, _PLAIN):
            return NotImplemented  # type: ignore[no-any-return]
        return self.with_features(operation(other, self._F))

    def _update(self: Self, other: Any, operation: Operation) -> Self:
        is_plain = not isinstance(other, Arithmetic) and isinstance(other, _PLAIN)
        if not is_plain and not self._shares_rows_with(other):
            raise AssertionError("an in-place operation needs equal coordinate_map_keys")
        operation(self._F, other if is_plain else other._F)
        return self

    def __neg__(self: Self) -> Self:
        return self._sibling(-self._F)

    def __add__(self: Self, other: "Plain | Self") -> Self:
        return self._combine(other, operator.add)

    def __sub__(self: Self, other: "Plain | Self") -> Self:
        return self._combine(other, operator.sub)

    def __mul__(self: Self, other: "Plain | Self") -> Self:
        return self._combine(other, operator.mul)

    def __truediv__(self: Self, other: "Plain | Self") -> Self:
        return self._combine(other, operator.truediv)

    def __pow__(self: Self, other: "Plain | Self") -> Self:
        return self._combine(other, operator.pow)

    def __radd__(self: Self, other: Plain) -> Self:
        return self._reflect(other, operator.add)

    def __rsub__(self: Self, other: Plain) -> Self:
        return self._reflect(other, operator.sub)

    def __rmul__(self: Self, other: Plain) -> Self:
        return self._reflect(other, operator.mul)

    def __rtruediv__(self: Self, other: Plain) -> Self:
        return self._reflect(other, operator.truediv)

    def __iadd__(self: Self, other: "Plain | Self") -> Self:
        return self._update(other, operator.iadd)

    def __isub__(self: Self, other: "Plain | Self") -> Self:
        return self._update(other, operator.isub)

    def __imul__(self: Self, other: "Plain | Self") -> Self:
        return self._update(other, operator.imul)
