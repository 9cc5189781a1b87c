from typing import Any

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods


@opaque_methods
class CoordinateMapKey:
    """Names a map in a `CoordinateManager`.

    You rarely build one: take the `coordinate_map_key` of a sparse tensor. Keys are equal if their
    tensor strides and ids are. A key that a manager gave out keeps its map alive, and any other
    manager refuses it.

    Args:
        tensor_stride: The map's tensor stride, as a list of D numbers. As in MinkowskiEngine, a
            single int is the number of columns, 1 + D, and makes a key that is not set, for an
            operator to fill.
        string_id: The id, which tells maps of one tensor stride apart.

    Waits for the device:
        No.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(1, 1), torch.tensor([[0, 3, 5]]))
        >>> voxops.pool(x, 2, 2).coordinate_map_key == voxops.CoordinateMapKey([2, 2])
        True
    """

    # `_carried` holds the records of the maps that a loaded key has brought along. `_adopted` is
    # the key that a manager gave for them, which keeps them alive there.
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
        """Return whether the key names a map yet."""
        return self._key is not None

    def set_key(self, tensor_stride: Ints, string_id: str = "") -> None:
        """Make the key name the map with this `tensor_stride`, of D numbers, and `string_id`."""
        stride = as_ints("tensor_stride", tensor_stride)
        if len(stride) != self._columns - 1:
            raise ValueError(f"tensor_stride must hold {self._columns - 1} values, got {stride}")
        self._key, self._carried = extension.MapKey(stride, string_id), []

    def _become(self, other: "CoordinateMapKey") -> None:
        """Fills a key that the caller passed for a result."""
        self._key, self._columns, self._carried = other._key, other._columns, other._carried

    def get_key(self) -> tuple[list[int], str]:
        """Return the tensor stride and the id."""
        return self._native.tensor_stride, self._native.id

    def get_tensor_stride(self) -> list[int]:
        """Return the tensor stride, as a list of D numbers."""
        return self._native.tensor_stride

    def get_coordinate_size(self) -> int:
        """Return the number of columns of the map's coordinates, which is 1 + D."""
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
