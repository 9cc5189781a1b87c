"""`roipoint_pool3d_cuda`."""

import torch
from torch import Tensor

import voxops
from voxops._hooks.pcdet._margins import GPU_MARGIN, with_margin


def forward(points: Tensor, boxes: Tensor, features: Tensor, out: Tensor, empty: Tensor) -> None:
    """Fill `out` [B, M, S, 3 + C] with the positions and features of each box's first S points,
    which repeat if there are too few, and `empty` [B, M] with 1 for a box that holds none."""
    rows = torch.cat([points, features], -1).detach()
    pooled, counts = voxops.roi_point_pool(
        points, rows, with_margin(boxes, GPU_MARGIN), out.shape[2]
    )
    out.copy_(pooled)
    empty.copy_(counts == 0)
