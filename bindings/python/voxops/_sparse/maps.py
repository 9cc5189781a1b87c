"""What a coordinate manager does. manager.py adds MinkowskiEngine's views of it."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque, opaque_methods
from voxops._runtime.tracing import require
from voxops._sparse.field_key import FieldKey
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.region import Kernel, as_region

KeyOrStride = CoordinateMapKey | Ints


def _either(name: str, value: Any, by_other_name: Any) -> Any:
    """An argument that MinkowskiEngine has another keyword for."""
    if (value is None) == (by_other_name is None):
        raise TypeError(f"{name} must be given exactly once")
    return by_other_name if value is None else value


@opaque_methods
class Maps:
    """A public method returns copies. A private one may return the cached tensors."""

    D: int
    _native: extension.Manager

    def _wrap(self, key: extension.MapKey) -> CoordinateMapKey:
        return CoordinateMapKey._issued(key, self.D)

    def _unwrap(self, key: KeyOrStride) -> extension.MapKey:
        if not isinstance(key, CoordinateMapKey):
            stride = as_ints("the key or tensor stride", key)
            return extension.MapKey(stride * self.D if len(stride) == 1 else stride, "")
        if not key._carried:
            return key._native
        key._adopted = self._native.adopt(key._native, key._carried)  # The key keeps them alive.
        return key._adopted

    @opaque
    def _own_key(self, key: CoordinateMapKey) -> CoordinateMapKey:
        """The key as a manager gives it out: it holds its map, and any other manager refuses it."""
        if key._native.is_issued:
            return key
        return self._wrap(self._native.adopt(key._native, key._carried))

    @opaque
    def _coordinates(self, key: KeyOrStride) -> Tensor:
        return self._native.coordinates(self._unwrap(key))

    def get_coordinates(
        self,
        key: KeyOrStride | None = None,
        *,
        coords_key_or_tensor_strides: KeyOrStride | None = None,
    ) -> Tensor:
        """Return the coordinates of the map `key`, as int32 [N, 1 + D].

        A tensor stride stands for the key with that stride and an empty id.
        `coords_key_or_tensor_strides` is MinkowskiEngine's name for the argument.
        """
        return self._coordinates(_either("key", key, coords_key_or_tensor_strides)).clone()

    def size(
        self, key: KeyOrStride | None = None, *, coordinate_map_key: KeyOrStride | None = None
    ) -> int:
        """Return how many rows the map has whose key is `key` or `coordinate_map_key`."""
        return self._coordinates(_either("key", key, coordinate_map_key)).shape[0]

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: Ints = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Make a map of the distinct rows, in order of first occurrence.

        Args:
            coordinates: int32 or int64 [N, 1 + D].
            tensor_stride: Their spacing: one number, or one for each axis. It only labels them.
            string_id: The map's id. If that is taken, the map gets another.

        Returns:
            The key, and the pair (index, inverse) that `unique_rows` gives. The map lives as long
            as the manager.
        """
        stride = as_ints("tensor_stride", tensor_stride)
        key, index, inverse = self._native.insert(coordinates, stride, string_id)
        return self._wrap(key), (index, inverse)

    @opaque
    def _insert_temporary(
        self, coordinates: Tensor, tensor_stride: Ints = 1
    ) -> tuple[CoordinateMapKey, Tensor, Tensor]:
        """`insert_and_map`, but the map lives only as long as its keys, unless its id is empty."""
        stride = as_ints("tensor_stride", tensor_stride)
        key, index, inverse = self._native.insert_temporary(coordinates, stride, "")
        return self._wrap(key), index, inverse

    def stride(
        self,
        key: CoordinateMapKey | None = None,
        stride: Ints = 1,
        string_id: str = "",
        *,
        coordinate_map_key: CoordinateMapKey | None = None,
    ) -> CoordinateMapKey:
        """Round a map down to a coarser grid. Its rows come in order of first occurrence.

        Args:
            key: The map.
            stride: The factor on its tensor stride: one number, or one for each axis.
            string_id: An id for the new map.
            coordinate_map_key: MinkowskiEngine's name for `key`.

        Returns:
            The key of the coarser map. Every route to one tensor stride gives the same key.
        """
        fine = self._unwrap(_either("key", key, coordinate_map_key))
        return self._wrap(self._native.stride(fine, as_ints("stride", stride), string_id))

    def expand(
        self, key: CoordinateMapKey, kernel: Kernel, stride: Ints = 1, *, transposed: bool = False
    ) -> CoordinateMapKey:
        """Make the map of every cell whose window holds a row of another map.

        Args:
            key: That other map.
            kernel: The kernel region: the size of a cube, or a `KernelRegion`.
            stride: How many times coarser the new grid is, or if transposed how many times finer.
            transposed: Whether to take every row plus every offset instead.

        Returns:
            The new key. Its rows are ordered by the row that reaches them, and then by offset.
        """
        region, steps = as_region(kernel)._native, as_ints("stride", stride)
        return self._wrap(self._native.expand(self._unwrap(key), region, steps, transposed))

    def prune(self, key: CoordinateMapKey, mask: Tensor) -> tuple[CoordinateMapKey, Tensor]:
        """Make the map of the rows of the map `key` where `mask`, bool [N], is true.

        It returns the new key, and the kept rows in their order as an int64 vector.
        """
        kept, index = self._native.prune(self._unwrap(key), mask)
        return self._wrap(kept), index

    def union(self, keys: Sequence[CoordinateMapKey]) -> tuple[CoordinateMapKey, list[Tensor]]:
        """Make the map of all rows of the maps `keys`, by sample and then by first occurrence.

        It returns the new key, and for each of the maps int64 [N]: where its rows went.
        """
        key, rows = self._unite(keys)
        return key, [places.clone() for places in rows]

    @opaque
    def _unite(self, keys: Sequence[CoordinateMapKey]) -> tuple[CoordinateMapKey, list[Tensor]]:
        key, rows = self._native.unite([self._unwrap(key) for key in keys])
        return self._wrap(key), rows

    def origin(self, key: CoordinateMapKey | None = None) -> CoordinateMapKey:
        """Return the key of the map with one row (sample, 0, ..., 0) for each sample, ascending.

        The samples are those of the map `key`, or without it those of all maps.
        """
        return self._wrap(self._native.origin(None if key is None else self._unwrap(key)))

    def neighbors(
        self, fine: KeyOrStride, coarse: KeyOrStride, kernel: Kernel, *, reverse: bool = False
    ) -> Tensor:
        """Return the neighbour table between two maps.

        Args:
            fine: The map that is read, such as that of a convolution's input.
            coarse: The map whose rows the windows stand on. It may be the same map.
            kernel: The kernel region: the size of a cube, or a `KernelRegion`.
            reverse: Whether to give the table from the side of `fine`.

        Returns:
            int32 [coarse rows, K]: the row of `fine` at each offset, or -1. With `reverse` it is
            [fine rows, K]: the row of `coarse` that sees this row at that offset, or -1.
        """
        keys = self._unwrap(fine), self._unwrap(coarse)
        return self._native.kernel_map(*keys, as_region(kernel)._native, reverse).clone()

    @opaque
    def _rows_holding(self, key: CoordinateMapKey, cells: Tensor) -> Tensor:
        """int64 [N]: the row of the map whose voxel holds each of `cells`. There must be one."""
        found = self._native.locate(self._unwrap(key), cells)
        return require(found, found >= 0, f"some of the points lie in no voxel of {key}").long()

    def _samples_of(self, points: FieldKey) -> tuple[CoordinateMapKey, Tensor]:
        """The origin map of the points' samples, and each point's row in it."""
        cells = points._cells()
        origin = self._origin_of(cells)
        return origin, self._rows_holding(origin, cells)

    @opaque
    def _origin_of(self, coordinates: Tensor) -> CoordinateMapKey:
        return self._wrap(self._native.origin_of(coordinates))
