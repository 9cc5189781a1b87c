from typing import NamedTuple

import torch
from torch import Tensor

from voxops._grid.window import Axes, Window
from voxops._runtime.native import extension

# A map with an id lives as long as its keys, so each level is freed with its last tensor.
_TEMPORARY = "cells"


class Cells(NamedTuple):
    """Distinct cells, as a map whose coordinates are their indices times its tensor stride."""

    manager: extension.Manager
    key: extension.MapKey
    stride: Axes

    @staticmethod
    def of(indices: Tensor) -> tuple["Cells", Tensor, Tensor]:
        """The distinct rows in a new manager, with the index and the inverse of `unique_rows`."""
        dimension = indices.shape[1] - 1
        manager = extension.Manager.restore(dimension, [])
        key, index, inverse = manager.insert_temporary(indices, [1], _TEMPORARY)
        return Cells(manager, key, (1,) * dimension), index, inverse

    @property
    def coordinates(self) -> Tensor:
        """The manager's own tensor, which must not reach a caller."""
        return self.manager.coordinates(self.key)

    def indices(self) -> Tensor:
        columns = zip(self.coordinates.unbind(1), (1, *self.stride), strict=True)
        return torch.stack([column // step if step > 1 else column for column, step in columns], 1)

    def within(self, manager: extension.Manager, stride: Axes) -> "Cells":
        """The same cells in the same order, as a map of that manager with that tensor stride."""
        if manager is self.manager and stride == self.stride:
            return self
        columns = zip(self.indices().long().unbind(1), (1, *stride), strict=True)
        coordinates = torch.stack([column * step for column, step in columns], 1)
        key = manager.insert_temporary(coordinates, list(stride), _TEMPORARY)[0]
        # Tracers cannot tell that no row was merged.
        torch._check(manager.coordinates(key).shape[0] == coordinates.shape[0])
        return Cells(manager, key, stride)

    def ready_for(self, window: Window) -> "Cells":
        """A transposed layer divides the tensor stride, so the cells may need a larger one."""
        if window.kind != "transposed":
            return self
        divides = all(own % step == 0 for own, step in zip(self.stride, window.stride, strict=True))
        return self if divides else self.within(self.manager, window.stride)

    def reached(self, window: Window, taps: int, batch_size: int, shape: list[int]) -> "Cells":
        """The cells of the output's grid that a tap joins to one of these."""
        stride = window.output_stride(self.stride)
        extent = [batch_size, *((n - 1) * step + 1 for n, step in zip(shape, stride, strict=True))]
        if max(extent) > 2**31:
            raise ValueError(
                f"batch_size, and the output's spatial_shape times all strides so far, must fit in "
                f"int32, got {batch_size}, {shape} and {list(stride)}"
            )
        key = self.manager.expand_within(
            self.key, window.region(taps), list(window.stride), window.kind == "transposed", extent
        )
        return Cells(self.manager, key, stride)

    def without_tables(self) -> "Cells":
        return Cells(self.manager, self.manager.detach(self.key), self.stride)
