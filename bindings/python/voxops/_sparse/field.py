from typing import Any

import torch
from torch import Tensor

from voxops._ops import interpolation
from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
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
    """Features on floating points [N, 1 + D], in input order and with any duplicates.

    Give `coordinates`, or the `coordinate_field_map_key` and the manager of another field. That key
    is opaque. The points keep their precision, and `C` shows them as float32 unless one lies
    beyond 2^24. `allocator_type` and `minkowski_algorithm` have no effect.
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
        self.tensor_stride = self._per_axis(tensor_stride)

    def _per_axis(self, stride: Ints) -> list[int]:
        return extension.per_axis("tensor_stride", as_ints("tensor_stride", stride), self.D)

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
        return self._field_key

    coordinate_key = coordinate_field_map_key

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """int64 [N]: each point's row in that map, which must hold them all."""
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
        """The voxels floor(point / stride) * stride on a new map, or on the given one."""
        mode, manager = quantization_mode or self.quantization_mode, self.coordinate_manager
        if coordinate_map_key is not None:
            inverse = self.inverse_mapping(coordinate_map_key)
            features = rows.to_voxels(self._F, inverse, manager.size(coordinate_map_key), mode)
            return SparseTensor(features, None, 1, coordinate_map_key, manager, mode)
        stride = self._per_axis(tensor_stride)
        return SparseTensor(self._F, self._field_key._cells(stride), stride, None, manager, mode)

    def splat(self) -> SparseTensor:
        """The adjoint of interpolation, on the 2^D corners of every point at tensor stride 1."""
        manager = self.coordinate_manager
        features, key = interpolation.splat(manager, self._coordinates, self._F)
        mode = QuantizationMode.SPLAT_LINEAR_INTERPOLATION
        return SparseTensor(features, None, 1, key, manager, mode)

    def __repr__(self) -> str:
        sizes = f"points={len(self)}, channels={self.shape[1]}"
        return f"TensorField({sizes}, dtype={self.dtype}, device='{self.device}')"


PointRows._make_field = TensorField
