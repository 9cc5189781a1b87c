import torch
from torch import Tensor

from voxops._runtime.arguments import floor_to_int32
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque_methods
from voxops._runtime.tracing import is_traced

_WHOLE_IN_FLOAT32 = 2**24


@opaque_methods
class FieldKey:
    """Stands for the points of a `TensorField`. Keys are equal if their points are."""

    def __init__(self, coordinates: Tensor) -> None:
        """Copies the points, and loses none of their precision."""
        is_wide = coordinates.dtype in (torch.float64, torch.int32, torch.int64)
        dtype = torch.float64 if is_wide and extension.has_float64(coordinates) else torch.float32
        self._points = coordinates.detach().to(dtype, copy=True)

    def _shown(self) -> Tensor:
        """A copy of the points: float32 as in MinkowskiEngine, unless that would merge cells."""
        points = self._points
        is_far = (
            points.dtype == torch.float64
            and not is_traced(points)
            and bool((points.abs() >= _WHOLE_IN_FLOAT32).any())
        )
        return points.to(torch.float64 if is_far else torch.float32, copy=True)

    def _cells(self, tensor_stride: list[int] | None = None) -> Tensor:
        """[N, 1 + D]: each point's sample, and its position floored to multiples of the stride."""
        points = torch.cat([self._points[:, :1].round(), self._points[:, 1:]], 1)
        cells = floor_to_int32("coordinates", points)
        if tensor_stride is None or max(tensor_stride) == 1:
            return cells
        return cells - cells % torch.tensor([1, *tensor_stride], device=cells.device)

    def __eq__(self, other: object) -> bool:
        if other is self:
            return True
        if not isinstance(other, FieldKey) or is_traced(self._points):
            return False
        mine, theirs = self._points, other._points
        return mine.device == theirs.device and torch.equal(mine, theirs)

    def __hash__(self) -> int:
        return hash(self._points.shape)

    def __repr__(self) -> str:
        return f"FieldKey(points={self._points.shape[0]})"
