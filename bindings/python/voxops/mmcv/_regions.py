"""mmcv's point tests and RoI pools, whose boxes have z at the bottom."""

import torch
from torch import Tensor, nn

from voxops._ops import regions
from voxops._runtime.arguments import Ints, check_floating, check_tensors
from voxops._runtime.native import ops


def _centred(name: str, boxes: Tensor) -> Tensor:
    """The boxes with z moved up from the bottom to the centre."""
    check_floating(name, boxes)
    if boxes.shape[-1:] != (7,):
        raise ValueError(f"{name} must have 7 columns, got shape {list(boxes.shape)}")
    centred: Tensor = ops._centre_boxes.default(boxes.detach() if boxes.requires_grad else boxes)
    return centred


def points_in_boxes_part(points: Tensor, boxes: Tensor) -> Tensor:
    """int32 [B, M]: the first of `boxes` [B, T, 7] that holds each of `points` [B, M, 3], or -1."""
    return regions.points_in_boxes(points, _centred("boxes", boxes))


def points_in_boxes_all(points: Tensor, boxes: Tensor) -> Tensor:
    """int32 [B, M, T]: 1 where one of `boxes` [B, T, 7] holds one of `points` [B, M, 3], else 0."""
    mask: Tensor = ops._box_mask.default(points, _centred("boxes", boxes), True)
    return mask


def points_in_boxes_cpu(points: Tensor, boxes: Tensor) -> Tensor:
    """The same as `points_in_boxes_all`, since both run on every device."""
    return points_in_boxes_all(points, boxes)


class RoIAwarePool3d(nn.Module):
    """The maximum or the mean of the features in each cell of each box.

    As in mmcv, a cell uses one point fewer than `max_pts_per_voxel`.
    """

    def __init__(self, out_size: Ints, max_pts_per_voxel: int = 128, mode: str = "max") -> None:
        super().__init__()
        if mode not in ("max", "avg"):
            raise ValueError(f"mode must be 'max' or 'avg', got {mode!r}")
        if max_pts_per_voxel < 1:
            raise ValueError(f"max_pts_per_voxel must be positive, got {max_pts_per_voxel}")
        self.out_size = out_size
        self.max_pts_per_voxel = max_pts_per_voxel
        self.mode = 0 if mode == "max" else 1  # mmcv's attribute holds these numbers.

    def forward(self, rois: Tensor, pts: Tensor, pts_feature: Tensor) -> Tensor:
        """[R, x, y, z, C], from `rois` [R, 7], `pts` [N, 3] and `pts_feature` [N, C]."""
        return regions.roi_aware_pool(
            pts,
            pts_feature,
            _centred("rois", rois),
            self.out_size,
            "max" if self.mode == 0 else "mean",
            max_points=self.max_pts_per_voxel - 1,
        )


class RoIPointPool3d(nn.Module):
    """The positions and features of each box's first points, which repeat if there are too few."""

    def __init__(self, num_sampled_points: int = 512) -> None:
        super().__init__()
        self.num_sampled_points = num_sampled_points

    def forward(
        self, points: Tensor, point_features: Tensor, boxes3d: Tensor
    ) -> tuple[Tensor, Tensor]:
        """From [B, N, 3], [B, N, C] and [B, T, 7], returns the rows [B, T, S, 3 + C] and int32
        [B, T], which is 1 for an empty box."""
        check_tensors(points=points, point_features=point_features)
        if point_features.shape[:-1] != points.shape[:-1]:
            raise ValueError(
                f"point_features must have a row for each of the points {list(points.shape)}, "
                f"got shape {list(point_features.shape)}"
            )
        rows = torch.cat([points, point_features], -1)
        pooled, counts = regions.roi_point_pool(
            points, rows, _centred("boxes3d", boxes3d), self.num_sampled_points
        )
        return pooled, (counts == 0).int()
