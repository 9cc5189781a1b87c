"""`pointnet2_stack_cuda`, for stacked points [N, 3] and features [N, C].

An argument that ends in `cnt` is int32 [B]: the number of rows of each sample. The ball query and
the grouping number rows within a sample, and the other functions within the whole stack.
A ball is padded with its first point, and an empty one is (-1, 0, 0, ...).

The first two functions replace Python wrappers, for the reason given in `pointnet2_batch`.
"""

import torch
from torch import Tensor

import voxops
from voxops import mmcv
from voxops._hooks.lacking import lacking
from voxops._hooks.pcdet import pointnet2_batch
from voxops._hooks.pcdet._gradients import add_gradient
from voxops.mmcv._stacks import offsets_of, rows_of_stack, samples_of


def grouping_operation(
    features: Tensor, features_cnt: Tensor, idx: Tensor, idx_cnt: Tensor
) -> Tensor:
    """[M, C, K] for `idx` [M, K], as a transposed view. An index outside its sample gives zeros."""
    return voxops.gather(features, rows_of_stack(idx, features_cnt, idx_cnt)).transpose(1, 2)


def three_interpolate(features: Tensor, idx: Tensor, weight: Tensor) -> Tensor:
    """[M, C]: the sums of the features at `idx` [M, 3], weighted by `weight` [M, 3]."""
    return voxops.gather(features, idx, weight.detach())


farthest_point_sampling_wrapper = pointnet2_batch.farthest_point_sampling_wrapper


def stack_farthest_point_sampling_wrapper(
    xyz: Tensor, scratch: Tensor, xyz_cnt: Tensor, idx: Tensor, idx_cnt: Tensor
) -> None:
    """Fill `idx` [M] with farthest points, of which `idx_cnt` gives each sample's number."""
    offsets, pick_offsets = offsets_of("xyz_cnt", xyz_cnt), offsets_of("idx_cnt", idx_cnt)
    idx.copy_(voxops.farthest_points(xyz, len(idx), offsets=offsets, pick_offsets=pick_offsets))


def ball_query_wrapper(
    b: int,
    m: int,
    radius: float,
    nsample: int,
    new_xyz: Tensor,
    new_xyz_cnt: Tensor,
    xyz: Tensor,
    xyz_cnt: Tensor,
    idx: Tensor,
) -> None:
    """Fill `idx` [M, K] with the first points that lie less than `radius` from each query."""
    idx.copy_(mmcv.ball_query(0, radius, nsample, xyz, new_xyz, xyz_cnt, new_xyz_cnt))


def voxel_query_wrapper(
    m: int,
    z_size: int,
    y_size: int,
    x_size: int,
    nsample: int,
    radius: float,
    z_range: int,
    y_range: int,
    x_range: int,
    new_xyz: Tensor,
    xyz: Tensor,
    new_coords: Tensor,
    point_indices: Tensor,
    idx: Tensor,
) -> None:
    """Fill `idx` [M, K] with the first points within `radius`, among those that `point_indices`
    [B, Z, Y, X] lists around each of `new_coords` [M, 4]."""
    reach = (z_range, y_range, x_range)
    rows = voxops.voxel_query(xyz, new_xyz, point_indices, new_coords, reach, radius, nsample)
    first = rows[:, :1]
    torch.where(rows < 0, first.clamp(min=0), rows, out=idx)
    idx[:, :1] = first


def three_nn_wrapper(
    unknown: Tensor,
    unknown_cnt: Tensor,
    known: Tensor,
    known_cnt: Tensor,
    dist2: Tensor,
    idx: Tensor,
) -> None:
    """Fill `idx` and `dist2` [M, 3] with the nearest known points, padded with the sample's first
    row and inf."""
    offsets = offsets_of("known_cnt", known_cnt)
    query_offsets = offsets_of("unknown_cnt", unknown_cnt)
    rows, squared_distances = voxops.nearest_neighbors(
        known.detach(), unknown.detach(), 3, point_offsets=offsets, query_offsets=query_offsets
    )
    torch.maximum(rows, offsets[samples_of(query_offsets, len(rows)), None], out=idx)
    dist2.copy_(squared_distances)


def group_points_wrapper(
    b: int,
    m: int,
    c: int,
    nsample: int,
    features: Tensor,
    features_cnt: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    out: Tensor,
) -> None:
    out.copy_(grouping_operation(features.detach(), features_cnt, idx, idx_cnt))


def group_points_grad_wrapper(
    b: int,
    m: int,
    c: int,
    n: int,
    nsample: int,
    grad_out: Tensor,
    idx: Tensor,
    idx_cnt: Tensor,
    features_cnt: Tensor,
    grad: Tensor,
) -> None:
    add_gradient(
        lambda features: grouping_operation(features, features_cnt, idx, idx_cnt), grad_out, grad
    )


def three_interpolate_wrapper(features: Tensor, idx: Tensor, weight: Tensor, out: Tensor) -> None:
    out.copy_(three_interpolate(features.detach(), idx, weight))


def three_interpolate_grad_wrapper(
    grad_out: Tensor, idx: Tensor, weight: Tensor, grad: Tensor
) -> None:
    add_gradient(lambda features: three_interpolate(features, idx, weight), grad_out, grad)


# The vector pooling of PV-RCNN++ is missing.
__getattr__ = lacking("pointnet2_stack_cuda", "a build of OpenPCDet's extensions")
