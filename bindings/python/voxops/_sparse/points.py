"""What a sparse tensor knows of fields.

A field makes a sparse tensor, and a sparse tensor makes a field. `TensorField` lies in the upper
module, and the sparse tensor reaches it only through this base class.
"""

from collections.abc import Callable
from typing import Any, ClassVar

import torch
from torch import Tensor

from voxops._runtime.arguments import floor_to_int32
from voxops._runtime.opaque import opaque
from voxops._sparse.base import FeatureRows
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager


class PointRows(FeatureRows):
    """Features on floating points."""

    _points: Tensor
    _make_field: ClassVar[Callable[..., Any]]
    """The constructor of `TensorField`, which its module puts here."""

    def _cells(self) -> Tensor:
        """int32 [N, 1 + D]: each point's cell at tensor stride 1."""
        points = torch.cat([self._points[:, :1].round(), self._points[:, 1:]], 1)
        return floor_to_int32("coordinates", points)


@opaque
def rows_in(manager: CoordinateManager, key: CoordinateMapKey, cells: Tensor) -> Tensor:
    """int64 [N]: the row of the map whose voxel holds each of `cells`. There must be one."""
    found = manager._native.locate(key._native, cells)
    if bool((found < 0).any()):
        raise ValueError(f"some of the points lie in no voxel of {key}")
    return found.long()
