from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from voxops._runtime.arguments import Array, Ints, check_tensors, ints_per_axis
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods
from voxops._sparse.field_key import FieldKey
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.maps import KeyOrStride, Maps
from voxops._sparse.modes import RegionType
from voxops._sparse.rows import first_points, rows_per_sample

_FORMAT = 1
"""The version of the saved state."""


def _moved_records(records: list[Any], device: torch.device | str) -> list[Any]:
    """The records of some maps, as the C++ manager writes them, with coordinates on `device`."""
    return [
        (stride, name, None if coords is None else coords.to(device=device), source, root)
        for stride, name, coords, source, root in records
    ]


def _checked_field(key: object) -> FieldKey:
    if not isinstance(key, FieldKey):
        raise TypeError(f"the field's key must be its coordinate_field_map_key, got {key!r}")
    return key


@opaque_methods
class CoordinateManager(Maps):
    """Owns maps on one device, and caches the maps and neighbour tables that derive from them.

    A map is a list of distinct int32 coordinates [N, 1 + D]. A sparse tensor makes a manager by
    itself, so you need this class only to work on coordinates alone. The tensors that it returns
    are the caller's own. Threads, streams and forked children may share a manager.

    Args:
        D: The number of axes of space, from 1 to 15.
        num_threads: It is MinkowskiEngine's, and has no effect.
        coordinate_map_type: It is MinkowskiEngine's, and has no effect.
        allocator_type: It is MinkowskiEngine's, and has no effect.
        minkowski_algorithm: It is MinkowskiEngine's, and has no effect.

    Waits for the device:
        A method that makes a new map waits to learn its size, and so does one that returns lists of
        pairs or of samples. `size` and `get_coordinates` do not.

    Examples:
        >>> manager = voxops.CoordinateManager(D=1)
        >>> fine, _ = manager.insert_and_map(torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> coarse = manager.stride(fine, 2)
        >>> manager.get_coordinates(coarse).tolist()
        [[0, 0], [0, 4]]
        >>> manager.neighbors(fine, coarse, kernel=2).tolist()
        [[0, 1], [-1, 2]]
    """

    def __init__(
        self,
        D: int,
        num_threads: int = -1,
        coordinate_map_type: object = None,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
    ) -> None:
        self.D = D
        self._native = extension.Manager.restore(D, [])

    # A saved manager holds the maps that it keeps, and how they derive from each other. Any other
    # map travels with its keys. A copy builds its neighbour tables and plans again.

    def to(self, device: torch.device | str) -> "CoordinateManager":
        """Return a copy on `device`. Its maps have the same names."""
        return self._copy_of(self._native.records(), device)

    def _copy_of(self, records: list[Any], device: torch.device | str) -> "CoordinateManager":
        """A new manager that holds the maps of these records, on `device`."""
        moved = CoordinateManager(self.D)
        moved._native = extension.Manager.restore(self.D, _moved_records(records, device))
        return moved

    def _moved_with(
        self, key: CoordinateMapKey | None, device: torch.device
    ) -> tuple["CoordinateManager", Any]:
        """A copy on `device` with what a tensor on the map `key` needs, and its key there."""
        moved = self._copy_of(self._native.kept_records(), device)
        if key is None:
            return moved, None
        held = _moved_records(key._native.held_records(), device)
        return moved, moved._wrap(moved._native.adopt(extension.MapKey(*key.get_key()), held))

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _FORMAT, "dimension": self.D, "maps": self._native.kept_records()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["format"] > _FORMAT:
            raise ValueError("this coordinate manager was saved by a newer voxops")
        self.D = state["dimension"]
        self._native = extension.Manager.restore(self.D, state["maps"])

    def __repr__(self) -> str:
        keys = [self._wrap(key) for key in self._native.living_keys()]
        maps = [f"{key.get_key()}: {self.size(key)} rows" for key in keys]
        return f"CoordinateManager(D={self.D}, maps=[{', '.join(maps)}])"

    # MinkowskiEngine's views of the maps.

    @property
    def _manager(self) -> "CoordinateManager":
        return self

    def kernel_map(
        self,
        in_key: KeyOrStride,
        out_key: KeyOrStride,
        stride: Ints = 1,
        kernel_size: Ints = 3,
        dilation: Ints = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: Array | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """Return a neighbour table as MinkowskiEngine's lists of pairs. See also `neighbors`.

        Args:
            in_key: The map of a layer's input.
            out_key: The map of its output.
            stride: The layer's stride. It is used only with `is_pool`.
            kernel_size: The size of the kernel region: one number, or one for each axis.
            dilation: The factor on its offsets.
            region_type: A `voxops.minkowski.RegionType`: a cube, a cross or custom offsets.
            region_offset: The custom offsets [K, D].
            is_transpose: Whether the input is the coarser map.
            is_pool: Whether a size that equals the stride means whole cells, as in pooling.

        Returns:
            For the number of each offset that has n > 0 pairs, int32 [2, n]: their input rows and
            their output rows.
        """
        region = RegionType(region_type)._region(kernel_size, dilation, region_offset)
        fine, coarse = (out_key, in_key) if is_transpose else (in_key, out_key)
        steps = ints_per_axis("stride", stride, self.D)
        if is_pool and region._native.tiles(steps):
            pairs = [torch.stack(self.stride_map(fine, coarse))]
        else:
            table = self.neighbors(fine, coarse, region).T
            offsets, rows = (table >= 0).nonzero().unbind(1)
            counts = offsets.bincount(minlength=len(table)).tolist()
            pairs = list(torch.stack([table[offsets, rows], rows]).split(counts, dim=1))
        return {
            offset: (pair.flip(0) if is_transpose else pair).int()
            for offset, pair in enumerate(pairs)
            if pair.shape[1] > 0
        }

    get_kernel_map = kernel_map

    def stride_map(self, in_key: KeyOrStride, stride_key: KeyOrStride) -> tuple[Tensor, Tensor]:
        """Relate the rows of the map `in_key` to their voxels in the coarser map `stride_key`.

        It returns two int64 vectors: the rows that lie in such a voxel, ascending, and the row of
        that voxel.
        """
        parents = self._native.locate(self._unwrap(stride_key), self._coordinates(in_key))
        rows = (parents >= 0).nonzero()[:, 0]
        return rows, parents[rows].long()

    def origin_map(self, key: KeyOrStride) -> tuple[Tensor, list[Tensor]]:
        """Return the samples of the map `key`, ascending, and a list of each sample's rows.

        The list has an int64 vector for every sample from 0 to the largest.
        """
        samples = self._native.coordinates(self._native.origin(self._unwrap(key)))[:, 0]
        return samples.clone(), rows_per_sample(self._coordinates(key)[:, 0])

    def number_of_unique_batch_indices(self) -> int:
        """Return the number of samples that have a row in any map."""
        return self.size(self.origin())

    def union_map(
        self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey
    ) -> list[Tensor]:
        """Set `out_key` to the union of the maps `in_keys`.

        For each of those maps it returns int64 [2, N]: its rows, and their rows in the union.
        """
        key, places = self._unite(in_keys)
        out_key._become(key)
        return [torch.stack([torch.arange(p.shape[0], device=p.device), p]) for p in places]

    def interpolation_map_weight(
        self, key: CoordinateMapKey, samples: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """List the voxels of the map `key` around the floating points `samples` [N, 1 + D].

        It returns three vectors, with an entry for each pair of a point and a voxel that is
        present: the voxel's int32 row, the point's int32 row, and the weight.
        """
        check_tensors(samples=samples)
        no_channels = samples.new_empty(self.size(key), 0)
        _, corners, weights = extension.interpolate(
            self._native, self._unwrap(key), no_channels, samples
        )
        present = (corners >= 0).nonzero(as_tuple=True)
        return corners[present], present[0].int(), weights[present]

    # MinkowskiEngine's views of fields. Here a field's key holds its points, and the manager none.

    def insert_field(
        self, coordinates: Tensor, tensor_stride: Ints = 1, string_id: str = ""
    ) -> FieldKey:
        """Return a field's key for the floating points `coordinates` [N, 1 + D].

        `tensor_stride` and `string_id` have no effect.
        """
        check_tensors(coordinates=coordinates)
        if coordinates.dim() != 2 or coordinates.shape[1] != 1 + self.D:
            raise ValueError(
                f"coordinates must be [N, {1 + self.D}], got {list(coordinates.shape)}"
            )
        return FieldKey(coordinates)

    def get_coordinate_field(self, coords_key_or_tensor_strides: FieldKey) -> Tensor:
        """Return the points [N, 1 + D] of the field whose key is `coords_key_or_tensor_strides`."""
        return _checked_field(coords_key_or_tensor_strides)._shown()

    def field_to_sparse_insert_and_map(
        self, field_map_key: FieldKey, sparse_tensor_stride: Ints, sparse_tensor_string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Call `insert_and_map` on the voxels of the field `field_map_key`.

        The new map has the tensor stride `sparse_tensor_stride` and the id
        `sparse_tensor_string_id`.
        """
        stride = ints_per_axis("tensor_stride", sparse_tensor_stride, self.D)
        return self.insert_and_map(
            _checked_field(field_map_key)._cells(stride), stride, sparse_tensor_string_id
        )

    def field_to_sparse_map(
        self, field_map_key: FieldKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """Find the points of the field `field_map_key` in the map `sparse_map_key`.

        It returns two int64 vectors, with an entry for each point that lies in a voxel: the voxel's
        row, and the point's.
        """
        found = self._native.locate(
            self._unwrap(sparse_map_key), _checked_field(field_map_key)._cells()
        )
        points = (found >= 0).nonzero()[:, 0]
        return found[points].long(), points

    def get_field_to_sparse_map(
        self, field_map_key: FieldKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """Relate the field `field_map_key` to the map `sparse_map_key`, which holds all its points.

        It returns two int64 vectors: the first point of each voxel that has one, and each point's
        voxel.
        """
        voxels = self._rows_holding(sparse_map_key, _checked_field(field_map_key)._cells())
        return first_points(voxels, self.size(sparse_map_key))[1].long(), voxels

    def exists_field_to_sparse(
        self, field_map_key: FieldKey, sparse_map_key: CoordinateMapKey
    ) -> bool:
        """Return whether each point of `field_map_key` lies in a voxel of `sparse_map_key`."""
        points = self.field_to_sparse_map(field_map_key, sparse_map_key)[1]
        return len(points) == len(field_map_key._points)

    def field_to_sparse_keys(self, field_map_key: FieldKey) -> list[CoordinateMapKey]:
        """Return the keys of the maps whose voxels hold every point of `field_map_key`."""
        keys = [self._wrap(key) for key in self._native.living_keys() if key.tensor_stride[0] > 0]
        return [key for key in keys if self.exists_field_to_sparse(field_map_key, key)]

    def origin_field(self) -> CoordinateMapKey:
        """Another name for `origin()`."""
        return self.origin()

    def origin_field_map(self, key: FieldKey) -> tuple[Tensor, list[Tensor]]:
        """Do what `origin_map` does, for the points of the field whose key is `key`."""
        samples = _checked_field(key)._cells()[:, 0]
        return samples.unique(), rows_per_sample(samples)
