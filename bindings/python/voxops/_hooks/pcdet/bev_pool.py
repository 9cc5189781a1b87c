"""`bev_pool_ext`, which mmdetection3d's BEVFusion has too.

The caller has sorted the rows into runs that share a cell. `cells` is int32 [N, 4], ordered
(h, w, d, b), and `lengths` and `starts` describe the runs, which follow each other without gaps.
"""

import torch
from torch import Tensor

import voxops

# mmdetection3d passes the grid's sizes as 0-d tensors.
Size = int | Tensor


def _flat(cells: Tensor, depth: int, height: int, width: int) -> Tensor:
    """Each cell's number in a grid [B, D, H, W]."""
    h, w, d, b = cells.long().unbind(1)
    return ((b * depth + d) * height + h) * width + w


def bev_pool_forward(
    x: Tensor, cells: Tensor, lengths: Tensor, starts: Tensor, b: Size, d: Size, h: Size, w: Size
) -> Tensor:
    """[B, D, H, W, C]: the sum of each cell's rows of `x` [N, C]."""
    grid = x.new_zeros(int(b), int(d), int(h), int(w), x.shape[1])
    if len(starts) > 0:
        sums = voxops.reduce_by_offsets(x.detach(), torch.cat([starts, starts[-1:] + lengths[-1:]]))
        grid.flatten(0, 3).index_copy_(0, _flat(cells[starts], *grid.shape[1:4]), sums)
    return grid


def bev_pool_backward(
    grad: Tensor, cells: Tensor, lengths: Tensor, starts: Tensor, b: Size, d: Size, h: Size, w: Size
) -> Tensor:
    """[N, C]: each row's gradient, which is its cell's in `grad` [B, D, H, W, C]."""
    return voxops.gather(grad.flatten(0, 3), _flat(cells, *grad.shape[1:4]))
