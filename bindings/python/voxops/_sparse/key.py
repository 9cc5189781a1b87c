from typing import Any

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods


@opaque_methods
class CoordinateMapKey:
    """Names a set of coordinates in a `CoordinateManager`. Keys compare by stride and id.

    `CoordinateMapKey(tensor_stride, string_id)` names one. `CoordinateMapKey(1 + D)` is unset, for
    an operator to fill.
    """

    __slots__ = ("_columns", "_key")

    def __init__(self, tensor_stride: Ints, string_id: str = "") -> None:
        self._key: extension.MapKey | None = None
        if isinstance(tensor_stride, int):
            self._columns = tensor_stride
        else:
            self._columns = 1 + len(as_ints("tensor_stride", tensor_stride))
            self.set_key(tensor_stride, string_id)

    @classmethod
    def _issued(cls, key: extension.MapKey, dimension: int) -> "CoordinateMapKey":
        wrapper = cls.__new__(cls)
        wrapper._key, wrapper._columns = key, 1 + dimension
        return wrapper

    @property
    def _native(self) -> extension.MapKey:
        if self._key is None:
            raise ValueError("the coordinate map key is not set")
        return self._key

    def is_key_set(self) -> bool:
        return self._key is not None

    def set_key(self, tensor_stride: Ints, string_id: str = "") -> None:
        stride = as_ints("tensor_stride", tensor_stride)
        if len(stride) != self._columns - 1:
            raise ValueError(f"tensor_stride must hold {self._columns - 1} values, got {stride}")
        self._key = extension.MapKey(stride, string_id)

    def get_key(self) -> tuple[list[int], str]:
        return self._native.tensor_stride, self._native.id

    def get_tensor_stride(self) -> list[int]:
        return self._native.tensor_stride

    def get_coordinate_size(self) -> int:
        return self._columns

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self.get_key() if self.is_key_set() else (self._columns,)

    def __eq__(self, other: object) -> bool:
        if other is self:  # The usual case, on every residual connection's path.
            return True
        return isinstance(other, CoordinateMapKey) and self.__reduce__() == other.__reduce__()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"CoordinateMapKey({', '.join(map(repr, self.__reduce__()[1]))})"
