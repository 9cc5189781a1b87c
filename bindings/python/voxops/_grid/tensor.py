import math
from typing import Any, TypeVar

import torch
from torch import Tensor

from voxops._grid.pairs import IndicePairs
from voxops._grid.rows import Rows, check_features
from voxops._runtime.arguments import Ints, as_ints, check_tensors
from voxops._runtime.native import ops
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_traced, require

GridT = TypeVar("GridT", bound="GridTensor")


class GridTensor:
    """Features [N, C] at indices [N, 1 + D], on `batch_size` grids of `spatial_shape` cells.

    Callers may assign any attribute, and edit `indices` in place. So the attributes are checked
    against each other where they are used.
    """

    @opaque
    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Ints,
        batch_size: int,
        grid: Tensor | None = None,
    ) -> None:
        self.features = features
        self.indices = indices
        self.spatial_shape = spatial_shape
        self.batch_size = batch_size
        self.grid = grid
        self.indice_dict: dict[Any, IndicePairs] = {}
        self._check_dimension()

    @property
    def features(self) -> Tensor:
        return self._features

    @features.setter
    def features(self, features: Tensor) -> None:
        check_tensors(features=features)
        self._features = features

    @property
    @opaque
    def indices(self) -> Tensor:
        return self._rows.indices

    @indices.setter
    def indices(self, indices: Tensor) -> None:
        self._rows = Rows.checked(indices)

    @property
    def spatial_shape(self) -> list[int]:
        return self._spatial_shape

    @spatial_shape.setter
    def spatial_shape(self, shape: Ints) -> None:
        sides = as_ints("spatial_shape", shape)
        if not sides or min(sides) < 0:
            raise ValueError(f"spatial_shape must hold a size for each axis, got {shape}")
        self._spatial_shape = sides

    @property
    def batch_size(self) -> int:
        return self._batch_size

    @batch_size.setter
    def batch_size(self, batch_size: int) -> None:
        given = as_ints("batch_size", batch_size)
        if len(given) != 1 or given[0] < 1:
            raise ValueError(f"batch_size must be a positive number, got {batch_size}")
        self._batch_size = given[0]

    @property
    def spatial_size(self) -> int:
        return math.prod(self._spatial_shape)

    @property
    def sparity(self) -> float:
        """The share of the cells that have a row."""
        return self._features.shape[0] / self.spatial_size / self._batch_size

    def find_indice_pair(self, key: object) -> IndicePairs | None:
        return None if key is None else self.indice_dict.get(key)

    @opaque
    def dense(self, channels_first: bool = True) -> Tensor:
        """Contiguous [B, C, *spatial_shape], or [B, *spatial_shape, C], with zeros where there is
        no row. Of rows that share a cell it holds the first. A row outside the grid raises."""
        rows = self._current_rows()
        manager, key, stride = rows.cells
        size, step = [self._batch_size, *self._spatial_shape], [1, *stride]
        extent = [cells * width for cells, width in zip(size, step, strict=True)]
        coordinates = rows.cells.coordinates
        outside = f"indices must lie within batch_size {size[0]} and spatial_shape {size[1:]}"
        if not is_traced(coordinates):
            if not manager.is_within(key, extent):
                raise IndexError(outside)
        elif not manager.is_clipped_to(key, extent):
            columns = zip(coordinates.long().unbind(1), extent, strict=True)
            fits = torch.stack([(column >= 0) & (column < end) for column, end in columns])
            coordinates = require(coordinates, fits, outside)
        features, low = rows.one_per_cell(self._features), [0] * len(size)
        grid: Tensor = ops._to_dense.default(features, coordinates, low, step, size, channels_first)
        return grid

    def _check_dimension(self) -> None:
        if self._rows.dimension != len(self._spatial_shape):
            raise ValueError(
                "indices must have a column for the sample and one for each axis of spatial_shape "
                f"{self._spatial_shape}, got {1 + self._rows.dimension} columns"
            )

    def _check_attributes(self) -> None:
        """For an operator that reads the indices themselves, and needs no map."""
        self._check_dimension()
        check_features(self._features, self.indices.shape[0])

    def _current_rows(self, known: Rows | None = None) -> Rows:
        """Its rows as they are now. A tensor that was rebuilt from the attributes of another takes
        over that one's map, if that is the known one."""
        rows = known if known is not None and known.shows(self._rows) else self._rows
        self._rows = rows.as_edited()
        self._check_dimension()
        return self._rows

    def _sibling(self: GridT, features: Tensor) -> GridT:
        """A tensor that shares everything else."""
        sibling = object.__new__(type(self))
        sibling.__dict__ = self.__dict__.copy()
        sibling._features = features
        return sibling

    def _successor(self: GridT, features: Tensor, rows: Rows, shape: list[int]) -> GridT:
        """A layer's output."""
        successor = self._sibling(features)
        successor._rows, successor._spatial_shape = rows, list(shape)
        return successor

    def __getstate__(self) -> dict[str, Any]:
        """The public attributes. Maps and tables are built again."""
        hidden = ("_features", "_rows", "_spatial_shape", "_batch_size")
        shown = ("features", "indices", "spatial_shape", "batch_size")
        others = {name: value for name, value in vars(self).items() if name not in hidden}
        return {name: getattr(self, name) for name in shown} | others

    def __setstate__(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            setattr(self, name, value)

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(features={list(self._features.shape)}, "
            f"spatial_shape={self._spatial_shape}, batch_size={self._batch_size})"
        )
