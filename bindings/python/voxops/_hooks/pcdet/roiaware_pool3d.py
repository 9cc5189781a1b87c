"""`roiaware_pool3d_cuda`, and the Python wrapper of its pooling.

The extension's `forward` and `backward` exchange a list of 128 points for every cell of every box,
which our pooling never builds. So we replace their only caller, and do not provide them.
"""

from torch import Tensor

import voxops
from voxops._hooks.lacking import lacking
from voxops._hooks.pcdet._margins import CPU_MARGIN, GPU_MARGIN, with_margin
from voxops._runtime.arguments import Ints


def points_in_boxes_gpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """Fill `out` [B, N] with the first of `boxes` [B, M, 7] that holds each point, or with -1."""
    out.copy_(voxops.points_in_boxes(points, with_margin(boxes, GPU_MARGIN)))


def points_in_boxes_cpu(boxes: Tensor, points: Tensor, out: Tensor) -> None:
    """Fill `out` [M, N] with 1 where one of `boxes` [M, 7] holds one of `points` [N, 3], else 0."""
    out.copy_(voxops.points_in_boxes_mask(points, with_margin(boxes, CPU_MARGIN)).T)


class RoIAwarePool3dFunction:
    """Takes the place of OpenPCDet's autograd function, of which only `apply` is used."""

    @staticmethod
    def apply(
        rois: Tensor,
        pts: Tensor,
        pts_feature: Tensor,
        out_size: Ints,
        max_pts_each_voxel: int,
        pool_method: str,
    ) -> Tensor:
        """[R, x, y, z, C], from `rois` [R, 7], `pts` [N, 3] and `pts_feature` [N, C].

        A cell uses one point fewer than `max_pts_each_voxel`, as in OpenPCDet.
        """
        if pool_method not in ("max", "avg"):
            raise ValueError(f"pool_method must be 'max' or 'avg', got {pool_method!r}")
        return voxops.roi_aware_pool(
            pts,
            pts_feature,
            with_margin(rois, GPU_MARGIN),
            out_size,
            "max" if pool_method == "max" else "mean",
            max_points=max_pts_each_voxel - 1,
        )


__getattr__ = lacking(
    "roiaware_pool3d_cuda", "a build of OpenPCDet's extensions, but RoIAwarePool3d works without it"
)
