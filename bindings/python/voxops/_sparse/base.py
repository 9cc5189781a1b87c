import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.rows import rows_per_sample

Operation = Callable[[Tensor, Tensor], Tensor]
Rows = TypeVar("Rows", bound="FeatureRows")


class FeatureRows:
    """What sparse tensors and fields share: a row of features for each row of coordinates."""

    _F: Tensor
    coordinate_manager: CoordinateManager
    quantization_mode: QuantizationMode

    @property
    def C(self) -> Tensor:
        """[N, 1 + D]: the sample, then the position."""
        raise NotImplementedError

    @property
    def F(self) -> Tensor:
        """[N, channels]."""
        return self._F

    @property
    def D(self) -> int:
        return self.coordinate_manager.D

    @property
    def coordinates(self) -> Tensor:
        return self.C

    features, dimension = F, D

    @property
    def shape(self) -> torch.Size:
        return self._F.shape

    @property
    def dtype(self) -> torch.dtype:
        return self._F.dtype

    @property
    def device(self) -> torch.device:
        return self._F.device

    @property
    def requires_grad(self) -> bool:
        return self._F.requires_grad

    def size(self) -> torch.Size:
        return self._F.shape

    def __len__(self) -> int:
        return len(self._F)

    def _sibling(self: Rows, features: Tensor) -> Rows:
        """`with_features`, for features that are known to fit."""
        raise NotImplementedError

    def with_features(self: Rows, features: Tensor) -> Rows:
        """Other features on the same rows."""
        if not isinstance(features, Tensor):
            raise TypeError(f"features must be a tensor, got {type(features).__name__}")
        check_rows(features, self._F)
        return self._sibling(features)

    # Arithmetic, with a torch tensor or with another of the same class.

    def _shares_rows_with(self, other: object) -> bool:
        raise NotImplementedError

    def _combine_unaligned(self: Rows, other: Rows, operation: Operation) -> Rows:
        raise AssertionError("the fields must share their coordinate_field_map_key")

    def _combine(self: Rows, other: "Tensor | Rows", operation: Operation) -> Rows:
        if isinstance(other, Tensor):
            return self.with_features(operation(self._F, other))
        if self._shares_rows_with(other):
            return self._sibling(operation(self._F, other._F))
        return self._combine_unaligned(other, operation)

    def _update(self: Rows, other: "Tensor | Rows", operation: Operation) -> Rows:
        if not isinstance(other, Tensor) and not self._shares_rows_with(other):
            raise AssertionError("an in-place operation needs equal coordinate_map_keys")
        operation(self._F, other if isinstance(other, Tensor) else other._F)
        return self

    def __add__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._combine(other, operator.add)

    def __sub__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._combine(other, operator.sub)

    def __mul__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._combine(other, operator.mul)

    def __truediv__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._combine(other, operator.truediv)

    def __iadd__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._update(other, operator.iadd)

    def __isub__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._update(other, operator.isub)

    def __imul__(self: Rows, other: "Tensor | Rows") -> Rows:
        return self._update(other, operator.imul)

    # One entry per sample from 0 to the largest, with the rows in their order.

    @property
    def decomposition_permutations(self) -> list[Tensor]:
        samples = self.C[:, 0]
        return rows_per_sample(samples.round().int() if samples.is_floating_point() else samples)

    @property
    def decomposed_coordinates(self) -> list[Tensor]:
        coordinates = self.C
        return [coordinates[rows, 1:] for rows in self.decomposition_permutations]

    @property
    def decomposed_features(self) -> list[Tensor]:
        return [self._F.index_select(0, rows) for rows in self.decomposition_permutations]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[Tensor], list[Tensor]]:
        samples = self.decomposition_permutations
        return [self.C[r, 1:] for r in samples], [self._F.index_select(0, r) for r in samples]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[Tensor, Tensor]:
        rows = self.decomposition_permutations[batch_index]
        return self.C[rows, 1:], self._F.index_select(0, rows)

    def coordinates_at(self, batch_index: int) -> Tensor:
        return self.coordinates_and_features_at(batch_index)[0]

    def features_at(self, batch_index: int) -> Tensor:
        return self.coordinates_and_features_at(batch_index)[1]

    # As in MinkowskiEngine, these change the object.

    def requires_grad_(self, requires_grad: bool = True) -> None:
        self._F.requires_grad_(requires_grad)

    def detach(self) -> Any:
        self._F = self._F.detach()
        return self

    def double(self) -> Any:
        self._F = self._F.double()
        return self

    def float(self) -> Any:
        self._F = self._F.float()
        return self


def check_feature_rows(x: object) -> None:
    if not isinstance(x, FeatureRows):
        raise TypeError(
            f"the input must be a SparseTensor or a TensorField, got {type(x).__name__}"
        )


def checked_inputs(
    features: Tensor,
    coordinates: Tensor | None,
    requires_grad: bool | None,
    device: torch.device | str | None,
) -> tuple[Tensor, Tensor | None]:
    """The arguments of a constructor, checked and on their device."""
    for name, matrix in (("features", features), ("coordinates", coordinates)):
        if not isinstance(matrix, Tensor) and (matrix is not None or name == "features"):
            raise TypeError(f"{name} must be a tensor, got {type(matrix).__name__}")
        if matrix is not None and matrix.dim() != 2:
            raise ValueError(f"{name} must be 2-dimensional, got shape {list(matrix.shape)}")
    if device is not None:
        features = features.to(device)
        coordinates = None if coordinates is None else coordinates.to(device)
    if coordinates is not None:
        check_rows(features, coordinates)
    if requires_grad is not None and requires_grad != features.requires_grad:
        features = features.detach().requires_grad_(requires_grad)
    return features, coordinates


def check_rows(features: Tensor, coordinates: Tensor) -> None:
    if features.dim() != 2 or features.shape[0] != coordinates.shape[0]:
        raise ValueError(
            f"features must have a row for each of the {len(coordinates)} coordinates, "
            f"got shape {list(features.shape)}"
        )
    if features.device != coordinates.device:
        raise ValueError(
            f"features must be on their coordinates' device ({coordinates.device}), "
            f"got {features.device}"
        )
