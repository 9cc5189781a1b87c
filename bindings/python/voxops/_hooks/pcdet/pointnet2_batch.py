"""`pointnet2_batch_cuda`, for points [B, N, 3] and features [B, C, N].

The functions that do not end in `_wrapper` replace the Python wrappers of the gathers. Those
allocate CUDA tensors to be filled, which would cost a second pass over a network's largest tensors.
"""

import torch
from torch import Tensor

import voxops
from voxops import mmcv
from voxops._hooks.pcdet._gradients import add_gradient


def grouping_operation(features: Tensor, idx: Tensor) -> Tensor:
    """[B, C, M, K] for `idx` [B, M, K], or [B, C, M] for [B, M]."""
    return voxops.gather(features, idx, channels_first=True)


gather_operation = grouping_operation


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """[B, C, M]: the sums of the features at `idx` [B, M, 3], weighted by `weight` [B, M, 3]."""
    return voxops.gather(features, idx, weight.detach(), channels_first=True)


def farthest_point_sampling_wrapper(
    b: int, n: int, m: int, xyz: Tensor, scratch: Tensor, idx: Tensor
) -> None:
    """Fill `idx` [B, M] with farthest points."""
    idx.copy_(voxops.farthest_points(xyz, m))


def ball_query_wrapper(
    b: int, n: int, m: int, radius: float, nsample: int, new_xyz: Tensor, xyz: Tensor, idx: Tensor
) -> None:
    """Fill `idx` [B, M, K] with each ball's first points, padded with its first, or else with 0."""
    idx.copy_(mmcv.ball_query(0, radius, nsample, xyz, new_xyz))


def three_nn_wrapper(
    b: int, n: int, m: int, unknown: Tensor, known: Tensor, dist2: Tensor, idx: Tensor
) -> None:
    """Fill `idx` and `dist2` [B, N, 3] with the nearest known points, padded with 0 and inf."""
    rows, squared_distances = voxops.nearest_neighbors(known.detach(), unknown.detach(), 3)
    torch.clamp(rows, min=0, out=idx)
    dist2.copy_(squared_distances)


def gather_points_wrapper(
    b: int, c: int, n: int, m: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    out.copy_(gather_operation(features.detach(), idx))


def gather_points_grad_wrapper(
    b: int, c: int, n: int, m: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    add_gradient(lambda features: gather_operation(features, idx), grad_out, grad)


def group_points_wrapper(
    b: int, c: int, n: int, m: int, nsample: int, features: Tensor, idx: Tensor, out: Tensor
) -> None:
    gather_points_wrapper(b, c, n, m, features, idx, out)


def group_points_grad_wrapper(
    b: int, c: int, n: int, m: int, nsample: int, grad_out: Tensor, idx: Tensor, grad: Tensor
) -> None:
    gather_points_grad_wrapper(b, c, n, m, grad_out, idx, grad)


def three_interpolate_wrapper(
    b: int, c: int, n: int, m: int, features: Tensor, idx: Tensor, weight: Tensor, out: Tensor
) -> None:
    out.copy_(three_interpolate(features.detach(), idx, weight))


def three_interpolate_grad_wrapper(
    b: int, c: int, m: int, n: int, grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor
) -> None:
    add_gradient(lambda features: three_interpolate(features, idx, weight), grad_out, grad)
