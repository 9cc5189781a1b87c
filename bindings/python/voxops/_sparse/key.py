from typing import Any

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods


@opaque_methods
class CoordinateMapKey:
    """Names a set of coordinates in a `CoordinateManager`. Keys compare by stride and id.

    `CoordinateMapKey(tensor_stride, string_id)` names one. `CoordinateMapKey(1 + D)` is unset, for
    an operator to fill. A key that a manager gave out keeps its map alive.
    """

    __slots__ = ("_adopted", "_carried", "_columns", "_key")

    def __init__(self, tensor_stride: Ints, string_id: str = "") -> None:
        self._key: extension.MapKey | None = None
        self._carried: list[Any] = []
        self._adopted: extension.MapKey | None = None
        if isinstance(tensor_stride, int):
            self._columns = tensor_stride
        else:
            self._columns = 1 + len(as_ints("tensor_stride", tensor_stride))
            self.set_key(tensor_stride, string_id)

    @classmethod
    def _issued(cls, key: extension.MapKey, dimension: int) -> "CoordinateMapKey":
        wrapper = cls.__new__(cls)
        wrapper._key, wrapper._columns, wrapper._carried = key, 1 + dimension, []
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
        self._key, self._carried = extension.MapKey(stride, string_id), []

    def _become(self, other: "CoordinateMapKey") -> None:
        """Fills a key that the caller passed for a result."""
        self._key, self._columns, self._carried = other._key, other._columns, other._carried

    def get_key(self) -> tuple[list[int], str]:
        return self._native.tensor_stride, self._native.id

    def get_tensor_stride(self) -> list[int]:
        return self._native.tensor_stride

    def get_coordinate_size(self) -> int:
        return self._columns

    def _arguments(self) -> tuple[Any, ...]:
        return self.get_key() if self.is_key_set() else (self._columns,)

    # A saved manager holds only the maps that it keeps. A saved key carries those that it holds,
    # and hands them to the manager that it is next used with.

    def __reduce__(self) -> tuple[Any, ...]:
        maps = self._carried or (self._native.held_records() if self.is_key_set() else [])
        return type(self), self._arguments(), {"maps": maps} if maps else None

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._carried = state["maps"]

    def __eq__(self, other: object) -> bool:
        if other is self:  # The usual case, on every residual connection's path.
            return True
        return isinstance(other, CoordinateMapKey) and self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash(repr(self))

    def __repr__(self) -> str:
        return f"CoordinateMapKey({', '.join(map(repr, self._arguments()))})"
