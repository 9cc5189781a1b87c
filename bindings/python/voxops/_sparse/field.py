from typing import Any

import torch
from torch import Tensor

from voxops._ops import interpolation
from voxops._runtime.arguments import Ints, ints_per_axis
from voxops._runtime.opaque import opaque
from voxops._sparse import rows
from voxops._sparse.base import check_rows, checked_inputs
from voxops._sparse.field_key import FieldKey
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.points import PointRows
from voxops._sparse.sharing import default_manager
from voxops._sparse.tensor import SparseTensor


class TensorField(PointRows):
    """Holds features `F` [N, C] on points `C` [N, 1 + D], in input order and with any repeats.

    `sparse` puts the points into voxels, and `SparseTensor.slice` brings a result back to them.
    Arithmetic works as for a `SparseTensor`, but two fields must have the same points.

    The points keep their precision, and get no gradient. `C` shows them as float32, or as float64
    if a float64 or integer point lies beyond 2^24, where float32 would merge neighbouring cells.

    Args:
        features: [N, C]. Gradients reach them.
        coordinates: Floating or integer [N, 1 + D] on the same device: each point's sample, and
            then its position divided by the voxel size. They are copied.
        tensor_stride: A label: one number, or one for each axis. `sparse` takes its own.
        coordinate_field_map_key: The key of another field with N points, in place of `coordinates`.
        coordinate_manager: The manager that is to get the maps of its voxels. The default is a new
            one.
        quantization_mode: How `sparse` merges the points of a voxel. By default it takes their
            mean.
        allocator_type: It is MinkowskiEngine's, and has no effect.
        minkowski_algorithm: It is MinkowskiEngine's, and has no effect.
        requires_grad: If given, whether the features should require a gradient.
        device: If given, where to move the features and the coordinates.

    Waits for the device:
        Not when it is built. `sparse`, `splat`, `inverse_mapping` and splitting by sample do, and
        so does the first read of `C` for float64 or integer points.

    Examples:
        >>> points = torch.tensor([[0, 0.2], [0, 3.5], [0, 0.7]])  # Sample, x.
        >>> field = voxops.TensorField(torch.tensor([[1.0], [8], [3]]), points)
        >>> x = field.sparse()
        >>> x.C.tolist(), x.slice(field).F.tolist()
        ([[0, 0], [0, 3]], [[2.0], [8.0], [2.0]])
    """

    @opaque
    def __init__(
        self,
        features: Tensor,
        coordinates: Tensor | None = None,
        tensor_stride: Ints = 1,
        coordinate_field_map_key: object = None,
        coordinate_manager: CoordinateManager | None = None,
        quantization_mode: QuantizationMode = QuantizationMode.UNWEIGHTED_AVERAGE,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
        requires_grad: bool | None = None,
        device: torch.device | str | None = None,
    ) -> None:
        self._F, coordinates = checked_inputs(features, coordinates, requires_grad, device)
        points = coordinates if coordinate_field_map_key is None else coordinate_field_map_key
        if (coordinates is None) == (coordinate_field_map_key is None) or not isinstance(
            points, (Tensor, FieldKey)
        ):
            raise ValueError("give either coordinates, or another field's coordinate_field_map_key")
        self._field_key = points if isinstance(points, FieldKey) else FieldKey(points)
        check_rows(self._F, self._coordinates)
        self.coordinate_manager = coordinate_manager or default_manager(self._coordinates)
        if self._coordinates.shape[1] != 1 + self.D:
            raise ValueError(f"coordinates must have {1 + self.D} columns, as their manager's do")
        self.quantization_mode = QuantizationMode(quantization_mode)
        self.tensor_stride = ints_per_axis("tensor_stride", tensor_stride, self.D)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "_points" in state:  # Release 0.1.0 stored them with no key around them.
            self._field_key = FieldKey(vars(self).pop("_points"))

    def _sibling(self, features: Tensor) -> "TensorField":
        sibling = type(self).__new__(type(self))
        vars(sibling).update(self.__getstate__(), _F=features)
        return sibling

    def _with_moved(self, features: Tensor) -> "TensorField":
        moved = self._sibling(features)
        if moved.device != self.device:
            moved.coordinate_manager = self.coordinate_manager._moved_with(None, moved.device)[0]
            moved._field_key = FieldKey(self._coordinates.to(moved.device))
        return moved

    def _shares_rows_with(self, other: object) -> bool:
        if not isinstance(other, TensorField):
            raise AssertionError(
                f"the operand must be a number, a tensor or a TensorField, got {other!r}"
            )
        return other._field_key == self._field_key

    @property
    def coordinate_field_map_key(self) -> FieldKey:
        """An opaque key that stands for its points. Keys are equal if their points are."""
        return self._field_key

    coordinate_key = coordinate_field_map_key

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """Return int64 [N]: each point's row in the map `sparse_tensor_map_key`.

        Every point must lie in one of its voxels.
        """
        return self.coordinate_manager._rows_holding(
            sparse_tensor_map_key, self._field_key._cells()
        )

    @opaque
    def sparse(
        self,
        tensor_stride: Ints = 1,
        coordinate_map_key: CoordinateMapKey | None = None,
        quantization_mode: QuantizationMode | None = None,
    ) -> SparseTensor:
        """Put the points into voxels.

        Args:
            tensor_stride: The side of a voxel: one number, or one for each axis. A point gets the
                coordinates `floor(point / tensor_stride) * tensor_stride`.
            coordinate_map_key: A map to use in place of a new one. Every point must lie in one of
                its voxels, and a voxel without a point gets zeros.
            quantization_mode: How to merge the points of a voxel, if not as the field says.

        Returns:
            A sparse tensor with features [M, C], of the same manager.
        """
        given = self.quantization_mode if quantization_mode is None else quantization_mode
        mode, manager = QuantizationMode(given), self.coordinate_manager
        if coordinate_map_key is not None:
            inverse = self.inverse_mapping(coordinate_map_key)
            features = rows.to_voxels(self._F, inverse, manager.size(coordinate_map_key), mode)
            return SparseTensor(features, None, 1, coordinate_map_key, manager, mode)
        stride = ints_per_axis("tensor_stride", tensor_stride, self.D)
        return SparseTensor(self._F, self._field_key._cells(stride), stride, None, manager, mode)

    def splat(self) -> SparseTensor:
        """Share each point's features out among the 2^D cells around it, by its nearness to each.

        This is the adjoint of interpolation. It returns a sparse tensor of tensor stride 1.
        """
        manager = self.coordinate_manager
        features, key = interpolation.splat(manager, self._coordinates, self._F)
        mode = QuantizationMode.SPLAT_LINEAR_INTERPOLATION
        return SparseTensor(features, None, 1, key, manager, mode)

    def __repr__(self) -> str:
        sizes = f"points={len(self)}, channels={self.shape[1]}"
        return f"TensorField({sizes}, dtype={self.dtype}, device='{self.device}')"


PointRows._make_field = TensorField
