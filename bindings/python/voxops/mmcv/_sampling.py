"""mmcv's farthest point sampling."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from voxops._ops.points import farthest_points, farthest_points_by_distance
from voxops._runtime.arguments import accumulator_of, check_tensors
from voxops.mmcv._clouds import check_clouds

_MODES = ("D-FPS", "F-FPS", "FS")


def furthest_point_sample(points_xyz: Tensor, num_points: int) -> Tensor:
    """int32 [B, num_points]: the farthest points of `points_xyz` [B, N, 3], from the first on."""
    check_clouds("points_xyz", points_xyz)
    return farthest_points(points_xyz, num_points)


def furthest_point_sample_with_dist(points_dist: Tensor, num_points: int) -> Tensor:
    """`furthest_point_sample` by `points_dist` [B, N, N]: in row i, the distances from point i."""
    check_tensors(points_dist=points_dist)
    if points_dist.dim() != 3:
        raise ValueError(f"points_dist must have shape [B, N, N], got {list(points_dist.shape)}")
    return farthest_points_by_distance(points_dist, num_points)


def _distances_within(rows: Tensor) -> Tensor:
    """[B, N, N], between the `rows` [B, N, C] of each sample.

    So many columns need a matrix product to be fast. In float32 it would cancel badly, so it runs
    in float64, and a sample at a time to save memory.
    """
    batch, count = rows.shape[:2]
    distances = rows.new_empty((batch, count, count), dtype=accumulator_of(rows.dtype))
    for sample, wide in enumerate(rows.double()):
        distances[sample] = torch.cdist(wide, wide)
    distances.diagonal(0, 1, 2).mul_(0)  # Exactly 0, but NaN for a row that is not finite.
    return distances


def _sample_by_features(points_xyz: Tensor, features: Tensor | None, count: int) -> Tensor:
    if features is None:
        raise ValueError("features must be given for 'F-FPS' and 'FS'")
    rows = torch.cat([points_xyz, features.transpose(1, 2)], 2).detach()
    return farthest_points_by_distance(_distances_within(rows), count)


class PointsSampler(nn.Module):
    """Samples consecutive parts of each cloud, and joins their picks.

    Args:
        num_point: The number of picks in each part.
        fps_mod_list: Each part's kind of distance. 'D-FPS' uses the positions, and 'F-FPS' the
            positions and the features. 'FS' gives the picks of 'F-FPS' and then those of 'D-FPS'.
        fps_sample_range_list: Where each part ends. The last may be -1, for the end of the cloud.
    """

    def __init__(
        self,
        num_point: Sequence[int],
        fps_mod_list: Sequence[str] = ("D-FPS",),
        fps_sample_range_list: Sequence[int] = (-1,),
    ) -> None:
        super().__init__()
        lengths = [len(values) for values in (num_point, fps_mod_list, fps_sample_range_list)]
        if len(set(lengths)) != 1 or 0 in lengths:
            raise ValueError(
                "num_point, fps_mod_list and fps_sample_range_list must have one positive length, "
                f"got {lengths}"
            )
        if any(mode not in _MODES for mode in fps_mod_list):
            raise ValueError(f"fps_mod_list may hold only {_MODES}, got {fps_mod_list}")
        ends = list(fps_sample_range_list)
        borders = [0, *(ends[:-1] if ends[-1] == -1 else ends)]
        if borders != sorted(borders):
            raise ValueError(f"fps_sample_range_list must ascend, with -1 only last, got {ends}")
        self.num_point = num_point
        self.fps_mod_list = fps_mod_list
        self.fps_sample_range_list = fps_sample_range_list

    def forward(self, points_xyz: Tensor, features: Tensor | None) -> Tensor:
        """int32 [B, picks], from `points_xyz` [B, N, 3] and `features` [B, C, N]."""
        check_clouds("points_xyz", points_xyz)
        check_tensors({"features": features})
        batch, size = points_xyz.shape[:2]
        if features is not None and (features.dim() != 3 or features.shape[::2] != (batch, size)):
            raise ValueError(
                f"features must have shape [{batch}, C, {size}], got {list(features.shape)}"
            )
        if max(self.fps_sample_range_list) > size:
            raise ValueError(
                f"fps_sample_range_list must stay within the {size} points, "
                f"got {self.fps_sample_range_list}"
            )

        joined, start = [], 0
        stages = zip(self.num_point, self.fps_mod_list, self.fps_sample_range_list, strict=True)
        for count, mode, end in stages:
            part = slice(start, None if end == -1 else end)
            found = []
            if mode != "D-FPS":
                some_features = None if features is None else features[:, :, part]
                found.append(_sample_by_features(points_xyz[:, part], some_features, count))
            if mode != "F-FPS":
                found.append(farthest_points(points_xyz[:, part], count))
            joined += [picks.where(picks < 0, picks + start) if start else picks for picks in found]
            start = end
        return torch.cat(joined, 1)
