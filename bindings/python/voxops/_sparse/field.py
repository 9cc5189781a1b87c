import copy

import torch
from torch import Tensor

from voxops._ops import interpolation
from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse import rows
from voxops._sparse.base import check_rows, checked_inputs
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.points import PointRows, rows_in
from voxops._sparse.sharing import default_manager
from voxops._sparse.tensor import SparseTensor


class TensorField(PointRows):
    """Features on float32 points [N, 1 + D], in input order and with any duplicates.

    Give `coordinates`, or the `coordinate_field_map_key` and the manager of another field. That key
    is opaque. `allocator_type` and `minkowski_algorithm` have no effect.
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
        if coordinates is not None and coordinate_field_map_key is None:
            self._points = coordinates.detach().to(torch.float32, copy=True)
        elif coordinates is None and isinstance(coordinate_field_map_key, Tensor):
            self._points = coordinate_field_map_key
            check_rows(self._F, self._points)
        else:
            raise ValueError("give either coordinates, or another field's coordinate_field_map_key")
        self.coordinate_manager = coordinate_manager or default_manager(self._points.shape[1] - 1)
        if self._points.shape[1] != 1 + self.D:
            raise ValueError(f"coordinates must have {1 + self.D} columns, as their manager's do")
        self.quantization_mode = QuantizationMode(quantization_mode)
        self.tensor_stride = self._per_axis(tensor_stride)

    def _per_axis(self, stride: Ints) -> list[int]:
        return extension.per_axis("tensor_stride", as_ints("tensor_stride", stride), self.D)

    def _sibling(self, features: Tensor) -> "TensorField":
        sibling = copy.copy(self)
        sibling._F = features
        return sibling

    def _shares_rows_with(self, other: object) -> bool:
        if not isinstance(other, TensorField):
            raise AssertionError(f"the operand must be a tensor or a TensorField, got {other!r}")
        return other._points is self._points or (
            other.device == self.device and torch.equal(other._points, self._points)
        )

    @property
    def C(self) -> Tensor:
        return self._points

    @property
    def coordinate_field_map_key(self) -> object:
        return self._points

    def inverse_mapping(self, sparse_tensor_map_key: CoordinateMapKey) -> Tensor:
        """int64 [N]: each point's row in that map, which must hold them all."""
        return rows_in(self.coordinate_manager, sparse_tensor_map_key, self._cells())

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
        stride, cells = self._per_axis(tensor_stride), self._cells()
        if any(step != 1 for step in stride):
            cells = cells - cells % torch.tensor([1, *stride], device=cells.device)
        return SparseTensor(self._F, cells, stride, None, manager, mode)

    def splat(self) -> SparseTensor:
        """The adjoint of interpolation, on the 2^D corners of every point at tensor stride 1."""
        manager = self.coordinate_manager
        features, key = interpolation.splat(manager, self._points, self._F)
        mode = QuantizationMode.SPLAT_LINEAR_INTERPOLATION
        return SparseTensor(features, None, 1, key, manager, mode)

    def _per_sample(self) -> tuple[CoordinateMapKey, Tensor]:
        """The origin map of its samples, and each point's row in it."""
        manager, cells = self.coordinate_manager, self._cells()
        cells[:, 1:] = 0
        origin = manager.origin(manager.insert_and_map(cells, 1, "samples")[0])
        return origin, rows_in(manager, origin, cells)

    def __repr__(self) -> str:
        sizes = f"points={len(self)}, channels={self.shape[1]}"
        return f"TensorField({sizes}, dtype={self.dtype}, device='{self.device}')"


PointRows._make_field = TensorField
