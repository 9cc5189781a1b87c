import warnings
from typing import Any, TypeVar, overload

import torch
from torch import Tensor

from voxops._ops.interpolation import interpolate
from voxops._runtime.arguments import Ints, floor_to_int32
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_known_equal
from voxops._sparse import dense, rows
from voxops._sparse.arithmetic import Operation
from voxops._sparse.base import FeatureRows, check_rows, checked_inputs
from voxops._sparse.field_key import FieldKey
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.points import PointRows
from voxops._sparse.sharing import default_manager

Field = TypeVar("Field", bound=PointRows)


class SparseTensor(FeatureRows):
    """Holds features `F` [M, C] on voxels, whose distinct int32 coordinates are `C` [M, 1 + D].

    Give either `coordinates`, or the key and the manager of a map that exists. The rows keep their
    order of first occurrence, and those that repeat are merged.

    `+`, `-`, `*`, `/` and `**` work on the features, with a number, a torch tensor, or a sparse
    tensor of the same manager. If that one has other rows, the result lies on the union of both,
    and a missing row counts as 0.

    Args:
        features: [N, C]. Gradients reach them.
        coordinates: int32 or int64 [N, 1 + D] on the same device: each row's sample, and then its
            cell. They are copied. Floating coordinates are rounded down, with a warning.
        tensor_stride: The spacing of the coordinates: one number, or one for each axis. It only
            labels them, and does not move them.
        coordinate_map_key: The key of a map with N rows, in place of `coordinates`.
        coordinate_manager: The manager that has the map, or is to get it. The default is a new one.
            Sparse tensors can be combined only if they share a manager.
        quantization_mode: How to merge rows with equal coordinates. By default the first is kept.
        allocator_type: It is MinkowskiEngine's, and has no effect.
        minkowski_algorithm: It is MinkowskiEngine's, and has no effect.
        requires_grad: If given, whether the features should require a gradient.
        device: If given, where to move the features and the coordinates.

    Attributes:
        coordinate_map_key: The key of its map.
        coordinate_manager: The manager that has its map.
        quantization_mode: How its rows were merged.
        unique_index: int64 [M]: the first input row of each voxel. Only a tensor that was built
            from coordinates has it.
        inverse_mapping: int64 [N]: the voxel of each input row. Only such a tensor has it, too.

    Waits for the device:
        If it is built from coordinates, to learn M and to check int64 ones. Converting it, slicing
        it and splitting it by sample wait too, and so does arithmetic that makes a union.

    Examples:
        >>> coords = torch.tensor([[0, 4, 2], [1, 0, 0], [0, 4, 2]])  # Sample, x, y.
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [2], [3]]), coords)
        >>> x.C.tolist(), x.F.tolist(), x.inverse_mapping.tolist()
        ([[0, 4, 2], [1, 0, 0]], [[1.0], [2.0]], [0, 1, 0])
        >>> x.dense()[0].shape
        torch.Size([2, 1, 5, 3])
    """

    coordinate_map_key: CoordinateMapKey
    unique_index: Tensor
    inverse_mapping: Tensor

    @opaque
    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Ints = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: QuantizationMode = QuantizationMode.RANDOM_SUBSAMPLE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        features, coordinates = checked_inputs(features, coordinates, requires_grad, device)
        self.quantization_mode = QuantizationMode(quantization_mode)
        if coordinates is not None and coordinate_map_key is None:
            manager = coordinate_manager or default_manager(coordinates)
            self._insert(features, coordinates, tensor_stride, manager)
        elif coordinates is None and coordinate_map_key and coordinate_manager:
            self._F = features
            self.coordinate_map_key = coordinate_manager._own_key(coordinate_map_key)
            self.coordinate_manager = coordinate_manager
            check_rows(features, self._coordinates)
        else:
            raise ValueError(
                "give either coordinates, or coordinate_map_key and coordinate_manager"
            )

    def _insert(
        self, features: Tensor, coordinates: Tensor, stride: Ints, manager: CoordinateManager
    ) -> None:
        if coordinates.dtype not in (torch.int32, torch.int64):
            warnings.warn(f"{coordinates.dtype} coordinates are floored to int32", stacklevel=4)
            coordinates = floor_to_int32("coordinates", coordinates)
        self.coordinate_manager = manager
        self.coordinate_map_key, index, inverse = manager._insert_temporary(coordinates, stride)
        self.unique_index, self.inverse_mapping = index, inverse
        if is_known_equal(index.shape[0], features.shape[0]):
            self._F = features
        elif self.quantization_mode is QuantizationMode.RANDOM_SUBSAMPLE:
            self._F = features.index_select(0, index)
        else:
            self._F = rows.to_voxels(features, inverse, index.shape[0], self.quantization_mode)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.coordinate_map_key = self.coordinate_manager._own_key(self.coordinate_map_key)

    def _sibling(self, features: Tensor, key: CoordinateMapKey | None = None) -> "SparseTensor":
        """A tensor of the same manager, for features that are known to fit the key."""
        sibling = SparseTensor.__new__(SparseTensor)
        sibling._F = features
        sibling.coordinate_map_key = key or self.coordinate_map_key
        sibling.coordinate_manager = self.coordinate_manager
        sibling.quantization_mode = self.quantization_mode
        return sibling

    @property
    def _coordinates(self) -> Tensor:
        return self.coordinate_manager._coordinates(self.coordinate_map_key)

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """Another name for `coordinate_map_key`."""
        return self.coordinate_map_key

    @property
    def tensor_stride(self) -> list[int]:
        """The spacing of the coordinates along each of the D axes."""
        return self.coordinate_map_key.get_tensor_stride()

    def _with_moved(self, features: Tensor) -> "SparseTensor":
        moved = self._sibling(features)
        if moved.device != self.device:
            copies = self.coordinate_manager._moved_with(self.coordinate_map_key, moved.device)
            moved.coordinate_manager, moved.coordinate_map_key = copies
        if hasattr(self, "inverse_mapping"):
            moved.unique_index = self.unique_index.to(moved.device)
            moved.inverse_mapping = self.inverse_mapping.to(moved.device)
        return moved

    def dense(
        self,
        shape: torch.Size | None = None,
        min_coordinate: Ints | None = None,
        contract_stride: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Write the features into a dense grid, with zeros in the empty cells.

        Args:
            shape: The grid's shape [B, C, X1, ..., XD]. By default it is just large enough.
            min_coordinate: The coordinates of its first cell: one multiple of the tensor stride, or
                one for each axis. The default is 0. A row below it is an error.
            contract_stride: Whether a cell of the grid is a whole tensor stride wide.

        Returns:
            The grid [B, C, X1, ..., XD], the coordinates of its first cell as int32 [1, D], and the
            tensor stride as int32 [D]. The last two lie on the CPU.
        """
        return dense.to_grid(self, self.coordinate_map_key, shape, min_coordinate, contract_stride)

    def sparse(
        self,
        min_coords: Ints | None = None,
        max_coords: Ints | None = None,
        contract_coords: bool = True,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Convert it to a COO tensor of torch.

        Args:
            min_coords: The coordinates of the first cell: one multiple of the tensor stride, or one
                for each axis. The default is the least along each axis.
            max_coords: The same for the last cell, which is included.
            contract_coords: Whether to divide the coordinates by the tensor stride.

        Returns:
            The COO tensor [B, X1, ..., XD, C], its first cell as int32 [D], and the tensor stride
            as int32 [D]. The last two lie on the CPU.
        """
        return dense.to_coo(self, self.tensor_stride, min_coords, max_coords, contract_coords)

    @overload
    def slice(self, X: Field) -> Field: ...
    @overload
    def slice(self, X: "SparseTensor") -> Any: ...
    def slice(self, X: "PointRows | SparseTensor") -> Any:
        """Give each point the features of its voxel, which undoes a voxelization.

        Args:
            X: A field of N points, or a sparse tensor that was built from N rows of coordinates.
                Each of them must lie in a voxel of this tensor.

        Returns:
            A `TensorField` with features [N, C].
        """
        return self._slice(X, keep_own=False)

    @overload
    def cat_slice(self, X: Field) -> Field: ...
    @overload
    def cat_slice(self, X: "SparseTensor") -> Any: ...
    def cat_slice(self, X: "PointRows | SparseTensor") -> Any:
        """Do what `slice` does, and append the channels that `X` has itself."""
        return self._slice(X, keep_own=True)

    def _slice(self, source: "PointRows | SparseTensor", keep_own: bool) -> Any:
        manager, key = self.coordinate_manager, self.coordinate_map_key
        if isinstance(source, PointRows):
            points, own = source._field_key, source.F
            inverse = manager._rows_holding(key, points._cells())
        elif hasattr(source, "inverse_mapping"):
            inputs = source.inverse_mapping
            points = FieldKey(source._coordinates[inputs])
            inverse = manager._rows_holding(key, source._coordinates)[inputs]
            own = rows.to_points(source.F, inputs) if keep_own else source.F
        else:
            raise TypeError(
                "X must be a TensorField, or a SparseTensor that was built from coordinates"
            )
        features = rows.to_points(self._F, inverse)
        return PointRows._make_field(
            torch.cat([features, own], 1) if keep_own else features,
            coordinate_field_map_key=points,
            coordinate_manager=manager,
            quantization_mode=source.quantization_mode,
        )

    def features_at_coordinates(self, query_coordinates: Tensor) -> Tensor:
        """Interpolate the features multilinearly between the 2^D voxels around each point.

        A voxel that is absent counts as 0. Gradients reach the features and the points. The call
        waits for the device, to check that the points are finite.

        Args:
            query_coordinates: Floating [N, 1 + D]: each point's sample, and then its position in
                the units of the coordinates.

        Returns:
            [N, C].
        """
        return self._interpolate(query_coordinates)[0]

    def _interpolate(self, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        return interpolate(self.coordinate_manager, self.coordinate_map_key, self._F, points)

    def interpolate(self, X: Field) -> Field:
        """Return `features_at_coordinates` at the points of the field `X`, as a field."""
        if not isinstance(X, PointRows):
            raise TypeError(f"X must be a TensorField, got {type(X).__name__}")
        return X._sibling(self.features_at_coordinates(X._coordinates))

    def _shares_rows_with(self, other: object) -> bool:
        if not isinstance(other, SparseTensor):
            raise AssertionError(
                f"the operand must be a number, a tensor or a SparseTensor, got {other!r}"
            )
        if other.coordinate_manager is not self.coordinate_manager:
            raise AssertionError("the sparse tensors must share a coordinate_manager")
        return other.coordinate_map_key == self.coordinate_map_key

    def _combine_unaligned(self, other: "SparseTensor", operation: Operation) -> "SparseTensor":
        """The result lies on the union of the maps, and a missing row counts as 0."""
        manager = self.coordinate_manager
        key, (mine, theirs) = manager._unite([self.coordinate_map_key, other.coordinate_map_key])
        size = manager.size(key)
        operands = rows.place(self._F, mine, size), rows.place(other._F, theirs, size)
        return self._sibling(operation(*operands), key)

    def __repr__(self) -> str:
        return (
            f"SparseTensor(rows={len(self)}, channels={self.shape[1]}, dtype={self.dtype}, "
            f"device='{self.device}', key={self.coordinate_map_key})"
        )
