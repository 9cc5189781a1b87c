"""The functions of `pointops` that Pointcept's models use.

Points [N, 3] and features [N, C] are stacked, and an `offset` [B] holds where each sample *ends*.
Indices are rows of the whole stack, and -1 is a gap. Features of half precision come back as
float32, as they do from pointops.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad

import voxops
from voxops._hooks.lacking import lacking
from voxops._runtime.arguments import widened

_GAP_DISTANCE = 1e5


def _offsets(ends: Tensor) -> Tensor:
    return pad(ends.int(), (1, 0))


def farthest_point_sampling(xyz: Tensor, offset: Tensor, new_offset: Tensor) -> Tensor:
    """int32 [M]: farthest points, which `new_offset` divides among the samples. Waits to read M."""
    return voxops.farthest_points(
        xyz, int(new_offset[-1]), offsets=_offsets(offset), pick_offsets=_offsets(new_offset)
    )


def _nearest(
    k: int, xyz: Tensor, offset: Tensor, new_xyz: Tensor | None, new_offset: Tensor | None
) -> tuple[Tensor, Tensor]:
    point_offsets = _offsets(offset)
    if new_xyz is None or new_offset is None:
        new_xyz, query_offsets = xyz, point_offsets
    else:
        query_offsets = _offsets(new_offset)
    return voxops.nearest_neighbors(
        xyz.detach(), new_xyz.detach(), k, point_offsets=point_offsets, query_offsets=query_offsets
    )


def knn_query(
    nsample: int,
    xyz: Tensor,
    offset: Tensor,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The nearest points of each of `new_xyz`, or of `xyz` itself, as int32 [M, nsample], and their
    plain distances. A gap's distance is 1e5."""
    rows, squared_distances = _nearest(nsample, xyz, offset, new_xyz, new_offset)
    return rows, widened(squared_distances).sqrt().masked_fill_(rows < 0, _GAP_DISTANCE)


def grouping(
    idx: Tensor, feat: Tensor, xyz: Tensor, new_xyz: Tensor | None = None, with_xyz: bool = False
) -> Tensor:
    """[M, K, C]: the features at `idx` [M, K], and zeros in gaps. `with_xyz` puts three channels in
    front: each neighbour's position relative to its row of `new_xyz`, or of `xyz`."""
    features = voxops.gather(widened(feat), idx)
    if not with_xyz:
        return features
    centres = (xyz if new_xyz is None else new_xyz).unsqueeze(1)
    relative = (voxops.gather(xyz, idx) - centres).masked_fill_(idx.unsqueeze(2) < 0, 0)
    return torch.cat([relative, features], 2)


def knn_query_and_group(
    feat: Tensor,
    xyz: Tensor,
    offset: Tensor | None = None,
    new_xyz: Tensor | None = None,
    new_offset: Tensor | None = None,
    idx: Tensor | None = None,
    nsample: int | None = None,
    with_xyz: bool = False,
) -> tuple[Tensor, Tensor]:
    """The `grouping` at `idx`, which defaults to the rows of `knn_query`, and those rows."""
    if idx is None:
        if nsample is None or offset is None:
            raise ValueError("nsample and offset must be given if idx is not")
        idx, _ = _nearest(nsample, xyz, offset, new_xyz, new_offset)
    return grouping(idx, feat, xyz, new_xyz, with_xyz), idx


def interpolation(
    xyz: Tensor, new_xyz: Tensor, feat: Tensor, offset: Tensor, new_offset: Tensor, k: int = 3
) -> Tensor:
    """[M, C]: at each of `new_xyz`, the mean of k neighbours' features by inverse distance."""
    rows, distances = knn_query(k, xyz, offset, new_xyz, new_offset)
    closeness = (distances + 1e-8).reciprocal()
    feat = widened(feat)
    return voxops.gather(feat, rows, (closeness / closeness.sum(1, keepdim=True)).to(feat.dtype))


__getattr__ = lacking("pointops", "a build of Pointcept's libs/pointops")
