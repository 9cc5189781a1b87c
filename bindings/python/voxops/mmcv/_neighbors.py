"""mmcv's neighbour searches, which fill a slot that is left over with a row and not with -1."""

import torch
from torch import Tensor

from voxops._ops import points
from voxops._runtime.arguments import check_tensors
from voxops._runtime.native import ops
from voxops.mmcv._clouds import check_clouds
from voxops.mmcv._stacks import is_one_sample, offsets_of, samples_of


def _padded_with_first(rows: Tensor) -> Tensor:
    """Lists that ascend up to their negative gaps, with their first entry or else 0 in those."""
    return torch.maximum(rows, rows[..., :1].clamp_min(0))


def ball_query(
    min_radius: float,
    max_radius: float,
    sample_num: int,
    xyz: Tensor,
    center_xyz: Tensor,
    xyz_batch_cnt: Tensor | None = None,
    center_xyz_batch_cnt: Tensor | None = None,
) -> Tensor:
    """The first `sample_num` points between the radii of each centre, padded with the first.

    `xyz` [B, N, 3] and `center_xyz` [B, M, 3] give int32 [B, M, sample_num], with zeros for an
    empty ball. With both counts [B] the clouds are stacked, as [N, 3] and [M, 3]. Then `min_radius`
    is ignored, indices count from their sample's start, and an empty ball gives (-1, 0, 0, ...).
    A single sample is taken to hold all the rows.
    """
    if xyz_batch_cnt is None and center_xyz_batch_cnt is None:
        check_clouds("xyz", xyz)
        check_clouds("center_xyz", center_xyz)
        rows = points.ball_query(xyz, center_xyz, max_radius, sample_num, min_radius=min_radius)
        return _padded_with_first(rows)

    if xyz_batch_cnt is None or center_xyz_batch_cnt is None:
        raise ValueError("xyz_batch_cnt and center_xyz_batch_cnt must be given together")
    check_tensors(xyz=xyz, center_xyz=center_xyz)
    if xyz.shape[1:] != (3,):
        raise ValueError(f"with counts, xyz must have shape [N, 3], got {list(xyz.shape)}")
    if is_one_sample(xyz_batch_cnt, center_xyz_batch_cnt):
        rows = points.ball_query(xyz, center_xyz, max_radius, sample_num)
    else:
        starts = offsets_of("xyz_batch_cnt", xyz_batch_cnt)
        center_starts = offsets_of("center_xyz_batch_cnt", center_xyz_batch_cnt)
        rows = points.ball_query(
            xyz,
            center_xyz,
            max_radius,
            sample_num,
            point_offsets=starts,
            query_offsets=center_starts,
        )
        samples = samples_of(center_starts, center_xyz.shape[0])
        rows = rows - starts.clamp_min(0).index_select(0, samples).unsqueeze(1)
    indices = _padded_with_first(rows)
    indices[:, 0] = rows[:, 0].clamp_min(-1)  # This marks the empty balls.
    return indices


def knn(k: int, xyz: Tensor, center_xyz: Tensor | None = None, transposed: bool = False) -> Tensor:
    """int32 [B, k, M]: each centre's nearest points, the nearest first, and then zeros.

    `xyz` is [B, N, D] and `center_xyz` [B, M, D], or [B, D, N] and [B, D, M] if `transposed`. The
    centres default to the points. All D columns count, since DGCNN searches among features.
    """
    if transposed:
        check_tensors({"center_xyz": center_xyz}, xyz=xyz)
        xyz = xyz.mT.contiguous()
        center_xyz = None if center_xyz is None else center_xyz.mT
    if center_xyz is None:
        center_xyz = xyz
    check_clouds("xyz", xyz, columns=None)
    check_clouds("center_xyz", center_xyz, (xyz.shape[2],))
    rows = points.nearest_neighbors(xyz, center_xyz, k)[0].mT
    return torch.clamp_min(rows, 0, out=rows.new_empty(rows.shape))  # It transposes as it writes.


def three_nn(target: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
    """The three points of `source` [B, M, D] that are nearest to each of `target` [B, N, D].

    Returns their distances [B, N, 3], which are not squared and have no gradient, and their int32
    indices. A slot that is left over holds infinity and 0. All D columns count, since SA-SSD puts
    each point's sample in front of its position.
    """
    check_clouds("target", target, columns=None)
    check_clouds("source", source, (target.shape[2],))
    with torch.no_grad():
        rows, squares = points.nearest_neighbors(source, target, 3)
    return _in_dtype_of(target, squares.sqrt_()), rows.clamp_min_(0)


def chamfer_distance(xyz1: Tensor, xyz2: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each point's nearest in the other cloud, for [B, N, D] and [B, M, D] with D of 2 or 3.

    Returns the squared distances [B, N] and [B, M], whose gradients reach both clouds, and the
    int32 indices for both. A point that has no nearest gets infinity and -1.
    """
    check_clouds("xyz1", xyz1, (2, 3))
    check_clouds("xyz2", xyz2, (xyz1.shape[2],))
    there, back, rows_there, rows_back = ops._chamfer.default(xyz1, xyz2)
    return _in_dtype_of(xyz1, there), _in_dtype_of(xyz2, back), rows_there, rows_back


def _in_dtype_of(cloud: Tensor, distances: Tensor) -> Tensor:
    """A comparison is quicker than a conversion that has nothing to do."""
    return distances if distances.dtype == cloud.dtype else distances.to(cloud.dtype)
