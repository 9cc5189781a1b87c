"""The functions of mmcv.ops.diff_iou_rotated that speak of corners."""

import torch
from torch import Tensor

import voxops
from voxops._runtime.arguments import check_tensors, widened
from voxops.mmcv._box_layouts import checked


def box2corners(box: Tensor) -> Tensor:
    """[B, N, 4, 2]: the corners of rectangles [B, N, 5], anticlockwise from the front left."""
    centre, size, yaw = torch.split(checked("box", box, 5, dims=3), 2, dim=2)
    along = torch.cat([yaw.cos(), yaw.sin()], 2) * size[..., :1] / 2
    across = torch.cat([-yaw.sin(), yaw.cos()], 2) * size[..., 1:] / 2
    offsets = torch.stack([along + across, across - along, -along - across, along - across], 2)
    return centre[:, :, None] + offsets


def _rectangles_with(corners: Tensor) -> Tensor:
    """The inverse of box2corners."""
    front_left, back_left, back_right, front_right = corners.unbind(2)
    along = ((front_left - back_left) + (front_right - back_right)) / 2
    across = ((front_left - front_right) + (back_left - back_right)) / 2
    yaw = torch.atan2(along[..., 1], along[..., 0])
    return torch.stack([*corners.mean(2).unbind(2), along.norm(dim=2), across.norm(dim=2), yaw], 2)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0]


def _shared_polygon(first: Tensor, second: Tensor) -> Tensor:
    """Its vertices are those corners and crossings of edges that lie in both rectangles."""
    corners = torch.cat([first, second], 2)
    edges = torch.cat([first.roll(-1, 2), second.roll(-1, 2)], 2) - corners
    ours, theirs = edges[:, :, :4, None], edges[:, :, None, 4:]
    turn = _cross(ours, theirs)
    # For parallel edges this gives a corner again, which is dropped as a repeat.
    reach = _cross(second[:, :, None] - first[:, :, :, None], theirs) / turn.where(
        turn != 0, torch.inf
    )
    points = torch.cat([corners, (first[:, :, :, None] + reach[..., None] * ours).flatten(2, 3)], 2)

    blur = 8 * torch.finfo(points.dtype).eps * corners.abs().amax((2, 3))[..., None, None]
    depths = _cross(edges[:, :, None], points[:, :, :, None] - corners[:, :, None])
    inside = (depths >= -blur * edges.norm(dim=3)[:, :, None]).all(3)
    equal = (points[:, :, :, None] - points[:, :, None]).abs().amax(4) <= blur
    used = (inside & ~(equal & inside[:, :, None]).tril(-1).any(3))[..., None]

    points = points.where(used, 0)
    count = used.sum(2, keepdim=True)
    offsets = points - points.sum(2, keepdim=True) / count.clamp_min(1)
    angles = torch.atan2(offsets[..., 1:], offsets[..., :1]).remainder(2 * torch.pi)
    order = angles.where(used, torch.inf).argsort(2)[:, :, :9]
    slots, count = torch.arange(9, device=points.device)[:, None], count.clamp_max(8)
    ring = points.take_along_dim(order.where(slots < count, order[:, :, :1]), 2)
    return ring.where((slots <= count) & (count >= 3), 0)


def oriented_box_intersection_2d(corners1: Tensor, corners2: Tensor) -> tuple[Tensor, Tensor]:
    """Intersect rectangles that are given as `box2corners` gives them.

    Returns:
        The shared area [B, N], whose gradient is exact for changes that keep the rectangles
        rectangular. And its outline [B, N, 9, 2], with no gradient: the vertices by rising angle
        about their mean, the first again, and then zeros.
    """
    check_tensors(corners1=corners1, corners2=corners2)
    for name, corners in (("corners1", corners1), ("corners2", corners2)):
        if corners.shape != (*corners1.shape[:2], 4, 2):
            raise ValueError(f"{name} must have shape [B, N, 4, 2], got {list(corners.shape)}")
    first, second = widened(corners1), widened(corners2)
    area = voxops.box_overlap(
        _rectangles_with(first), _rectangles_with(second), "intersection", aligned=True
    )
    polygon = _shared_polygon(first.detach(), second.detach())
    return area.to(corners1.dtype), polygon.to(corners1.dtype)
