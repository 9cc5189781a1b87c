"""What a sparse tensor knows of fields.

A field makes a sparse tensor, and a sparse tensor makes a field. `TensorField` lies in the upper
module, and the sparse tensor reaches it only through this base class.
"""

from collections.abc import Callable
from typing import Any, ClassVar

from torch import Tensor

from voxops._sparse.base import FeatureRows
from voxops._sparse.field_key import FieldKey


class PointRows(FeatureRows):
    """Features on floating points."""

    _field_key: FieldKey
    _make_field: ClassVar[Callable[..., Any]]
    """The constructor of `TensorField`, which its module puts here."""

    @property
    def _coordinates(self) -> Tensor:
        return self._field_key._points

    def _copy_coordinates(self) -> Tensor:
        return self._field_key._shown()
