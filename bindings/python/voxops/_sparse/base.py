from collections.abc import Callable
from itertools import accumulate, pairwise
from typing import Any, TypeVar, overload

import torch
from torch import Tensor

from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_traced, sizes_agree
from voxops._sparse.arithmetic import Arithmetic
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.rows import sorted_by_sample

RowsT = TypeVar("RowsT", bound="FeatureRows")


class FeatureRows(Arithmetic):
    """What sparse tensors and fields share: a row of features for each row of coordinates."""

    coordinate_manager: CoordinateManager
    quantization_mode: QuantizationMode

    @property
    def _coordinates(self) -> Tensor:
        """The rows that operators see. They are shared, and never reach a caller."""
        raise NotImplementedError

    def _copy_coordinates(self) -> Tensor:
        return self._coordinates.clone()

    @opaque
    def _remembered(self, name: str, make: Callable[[], tuple[Tensor, Any]]) -> tuple[Tensor, Any]:
        """A tensor that follows from the coordinates, with any facts about it. This object makes it
        once, and may then read it on any stream."""
        source, memory = self._coordinates, vars(self).setdefault("_memory", {})
        if name in memory and memory[name][0] is source:
            return memory[name][1].read(), memory[name][2]
        tensor, facts = make()
        if is_traced(tensor) == is_traced(source) and not extension.is_capturing(tensor):
            memory[name] = source, extension.Cached(tensor), facts
        return tensor, facts

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_memory"}

    @property
    def C(self) -> Tensor:
        """The coordinates: each row's sample, and then its position along the D axes.

        They are this object's own copy, so editing them changes no map and no other tensor.
        """
        return self._remembered("C", lambda: (self._copy_coordinates(), None))[0]

    @property
    def F(self) -> Tensor:
        """The features, with a row for each row of `C`. `features` is another name for them."""
        return self._F

    @property
    def D(self) -> int:
        """The number of axes of space. `dimension` is another name for it."""
        return self.coordinate_manager.D

    @property
    def coordinates(self) -> Tensor:
        """Another name for `C`."""
        return self.C

    @property
    def _manager(self) -> CoordinateManager:
        return self.coordinate_manager

    features, dimension = F, D
    _C, _D = C, D  # MinkowskiEngine's users read these, and `_manager`.

    @property
    def shape(self) -> torch.Size:
        """The shape of the features."""
        return self._F.shape

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the features."""
        return self._F.dtype

    @property
    def device(self) -> torch.device:
        """The device of the features and the coordinates."""
        return self._F.device

    @property
    def requires_grad(self) -> bool:
        """Whether the features require a gradient."""
        return self._F.requires_grad

    def get_device(self) -> int:
        """Return the number of the device, or -1 for the CPU."""
        return self._F.get_device()

    @overload
    def size(self, dim: None = None) -> torch.Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> torch.Size | int:
        """Return the shape of the features, or their size along the axis `dim`."""
        return self._F.shape if dim is None else self._F.size(dim)

    def __len__(self) -> int:
        return len(self._F)

    def with_features(self: RowsT, features: Tensor) -> RowsT:
        """Return a new object on the same rows, with `features` [rows, any number of channels]."""
        if not isinstance(features, Tensor):
            raise TypeError(f"features must be a tensor, got {type(features).__name__}")
        check_rows(features, self._F)
        return self._sibling(features)

    # One entry per sample from 0 to the largest, with the rows in their order.

    def _sorted_by_sample(self) -> tuple[Tensor, list[int]]:
        """The rows stably sorted by sample, and the offsets [B + 1] of the samples among them."""

        def sort() -> tuple[Tensor, list[int]]:
            samples = self._coordinates[:, 0]
            order, counts = sorted_by_sample(
                samples.round().int() if samples.is_floating_point() else samples
            )
            return order, [0, *accumulate(counts)]

        return self._remembered("samples", sort)

    @property
    def decomposition_permutations(self) -> list[Tensor]:
        """For each sample from 0 to the largest, the int64 numbers of its rows, ascending."""
        order, starts = self._sorted_by_sample()
        own = order.clone()
        return [own[start:end] for start, end in pairwise(starts)]

    _batchwise_row_indices = decomposition_permutations

    @property
    def decomposed_coordinates(self) -> list[Tensor]:
        """For each sample from 0 to the largest, its coordinates [rows, D] without the sample."""
        coordinates = self.C
        return [coordinates[rows, 1:] for rows in self.decomposition_permutations]

    @property
    def decomposed_features(self) -> list[Tensor]:
        """For each sample from 0 to the largest, its features [rows, C]."""
        return [self._F.index_select(0, rows) for rows in self.decomposition_permutations]

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[Tensor], list[Tensor]]:
        """`decomposed_coordinates` and `decomposed_features`, as a pair."""
        return self.decomposed_coordinates, self.decomposed_features

    def _rows_at(self, batch_index: int) -> Tensor:
        order, starts = self._sorted_by_sample()
        sample = range(len(starts) - 1)[batch_index]
        return order[starts[sample] : starts[sample + 1]]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[Tensor, Tensor]:
        """Return `coordinates_at` and `features_at` of the sample `batch_index`, as a pair."""
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    def coordinates_at(self, batch_index: int) -> Tensor:
        """Return the coordinates [rows, D] of the sample `batch_index`, without its number."""
        return self.C[self._rows_at(batch_index), 1:]

    def features_at(self, batch_index: int) -> Tensor:
        """Return the features [rows, C] of the sample `batch_index`."""
        return self._F.index_select(0, self._rows_at(batch_index))

    # As for a torch tensor, these leave the object as it is.

    def _with_moved(self: RowsT, features: Tensor) -> RowsT:
        """These features on the same rows, which follow them to their device."""
        raise NotImplementedError

    def to(self: RowsT, *arguments: Any, **options: Any) -> RowsT:
        """Return a new object whose features are `F.to(*arguments, **options)`.

        On another device it gets a copy of the manager, so tensors that are moved one by one no
        longer share one.
        """
        return self._with_moved(self._F.to(*arguments, **options))

    def clone(self: RowsT) -> RowsT:
        """Return a new object on the same rows, with a copy of the features."""
        return self._with_moved(self._F.clone())

    def cpu(self: RowsT) -> RowsT:
        """Return a new object on the CPU, as `to` does."""
        return self.to("cpu")

    def cuda(
        self: RowsT, device: torch.device | int | str | None = None, non_blocking: bool = False
    ) -> RowsT:
        """Return a new object on a GPU. `device` and `non_blocking` are as for `Tensor.cuda`."""
        return self._with_moved(self._F.cuda(device, non_blocking))

    def half(self: RowsT) -> RowsT:
        """Return a new object with float16 features."""
        return self.to(torch.float16)

    def bfloat16(self: RowsT) -> RowsT:
        """Return a new object with bfloat16 features."""
        return self.to(torch.bfloat16)

    # As in MinkowskiEngine, these change the object.

    def requires_grad_(self, requires_grad: bool = True) -> None:
        """Set `requires_grad` of the features, in place."""
        self._F.requires_grad_(requires_grad)

    def detach(self) -> Any:
        """Detach the features and return this object. Unlike in torch, **it is changed**."""
        self._F = self._F.detach()
        return self

    def double(self) -> Any:
        """Make the features float64 and return this object. Unlike in torch, **it is changed**."""
        self._F = self._F.double()
        return self

    def float(self) -> Any:
        """Make the features float32 and return this object. Unlike in torch, **it is changed**."""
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
        # As in MinkowskiEngine, a caller who asks for a gradient finds it on their own tensor.
        features = features.requires_grad_() if requires_grad else features.detach()
    return features, coordinates


def check_rows(features: Tensor, coordinates: Tensor) -> None:
    if features.dim() != 2 or not sizes_agree(features.shape[0], coordinates.shape[0]):
        raise ValueError(
            f"features must have a row for each of the {coordinates.shape[0]} coordinates, "
            f"got shape {list(features.shape)}"
        )
    if features.device != coordinates.device:
        raise ValueError(
            f"features must be on their coordinates' device ({coordinates.device}), "
            f"got {features.device}"
        )
