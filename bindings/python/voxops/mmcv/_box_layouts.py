"""mmcv's layouts of boxes, as ours. Each function checks the argument that `name` names."""

import torch
from torch import Tensor

from voxops._runtime.arguments import check_tensor, widened


def checked(name: str, boxes: Tensor, columns: int, dims: int = 2) -> Tensor:
    """The boxes, if they have this layout. The native functions would take others too."""
    check_tensor(name, boxes)
    if boxes.dim() != dims or boxes.shape[-1] != columns:
        wanted = f"[N, {columns}]" if dims == 2 else f"[B, N, {columns}]"
        raise ValueError(f"{name} must have shape {wanted}, got {list(boxes.shape)}")
    return boxes


def rectangles(name: str, boxes: Tensor, clockwise: bool) -> Tensor:
    """mmcv calls our direction of yaw clockwise, since in an image y points down."""
    boxes = checked(name, boxes, 5).detach()
    return boxes if clockwise else torch.cat([boxes[:, :4], -boxes[:, 4:]], 1)


def footprints(name: str, boxes: Tensor) -> Tensor:
    """The rectangles under boxes (x, y, z, dx, dy, dz, yaw)."""
    position, _, size, _, yaw = checked(name, boxes, 7).detach().split([2, 1, 2, 1, 1], 1)
    return torch.cat([position, size, yaw], 1)


def from_corners(name: str, boxes: Tensor) -> Tensor:
    """Rectangles from (x1, y1, x2, y2, yaw), the corners before turning."""
    low, high, yaw = widened(checked(name, boxes, 5).detach()).split(2, 1)
    return torch.cat([(low + high) / 2, high - low, yaw], 1)
