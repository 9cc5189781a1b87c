"""mmcv's modules that gather the neighbourhood of each centre."""

import torch
from torch import Tensor, nn

from voxops.mmcv._clouds import check_clouds
from voxops.mmcv._gather import grouping_operation
from voxops.mmcv._neighbors import ball_query, knn


def _resampled(indices: Tensor) -> tuple[Tensor, Tensor]:
    """Each list's distinct indices, ascending, and then random repeats; and how many it has."""
    ascending = indices.sort(-1).values
    is_repeat = ascending.diff(prepend=ascending[..., :1] - 1) == 0
    distinct = ascending.gather(-1, is_repeat.byte().argsort(dim=-1, stable=True))
    counts = (~is_repeat).sum(-1, keepdim=True)
    slots = torch.arange(indices.shape[-1], device=indices.device)
    draws = torch.randint(2**62, indices.shape, device=indices.device) % counts
    return distinct.gather(-1, slots.where(slots < counts, draws)), counts.squeeze(-1)


class QueryAndGroup(nn.Module):
    """The offsets and features of the points in a ball round each centre.

    With a `max_radius` of None they are those of its nearest points, and a position may have any
    number of columns in place of 3.
    """

    def __init__(
        self,
        max_radius: float | None,
        sample_num: int,
        min_radius: float = 0.0,
        use_xyz: bool = True,
        return_grouped_xyz: bool = False,
        normalize_xyz: bool = False,
        uniform_sample: bool = False,
        return_unique_cnt: bool = False,
        return_grouped_idx: bool = False,
    ) -> None:
        super().__init__()
        if return_unique_cnt and not uniform_sample:
            raise ValueError("return_unique_cnt needs uniform_sample")
        if normalize_xyz and max_radius is None:
            raise ValueError("normalize_xyz needs a max_radius")
        self.max_radius = max_radius
        self.min_radius = min_radius
        self.sample_num = sample_num
        self.use_xyz = use_xyz
        self.return_grouped_xyz = return_grouped_xyz
        self.normalize_xyz = normalize_xyz
        self.uniform_sample = uniform_sample
        self.return_unique_cnt = return_unique_cnt
        self.return_grouped_idx = return_grouped_idx

    def forward(
        self, points_xyz: Tensor, center_xyz: Tensor, features: Tensor | None = None
    ) -> Tensor | tuple[Tensor, ...]:
        """From [B, N, 3], [B, M, 3] and [B, C, N], returns [B, 3 + C, M, K].

        What else was asked for follows it in a tuple: the positions [B, 3, M, K], the numbers of
        distinct points (float32 [B, M], on the CPU), and the indices [B, M, K].
        """
        if features is None and not self.use_xyz:
            raise ValueError("features must be given unless use_xyz is set")
        indices = self._query(points_xyz, center_xyz)
        if self.uniform_sample:
            indices, counts = _resampled(indices)

        positions = grouping_operation(points_xyz.mT, indices)
        offsets = positions - center_xyz.mT.unsqueeze(3)
        if self.normalize_xyz and self.max_radius is not None:
            offsets = offsets / self.max_radius
        if features is None:
            results = [offsets]
        else:
            grouped = grouping_operation(features, indices)
            results = [torch.cat([offsets, grouped], 1) if self.use_xyz else grouped]

        if self.return_grouped_xyz:
            results.append(positions)
        if self.return_unique_cnt:
            results.append(counts.to("cpu", torch.float32))
        if self.return_grouped_idx:
            results.append(indices)
        return results[0] if len(results) == 1 else tuple(results)

    def _query(self, points: Tensor, centres: Tensor) -> Tensor:
        check_clouds("points_xyz", points, None if self.max_radius is None else (3,))
        if self.max_radius is None:
            return knn(self.sample_num, points, centres).mT.contiguous()
        return ball_query(self.min_radius, self.max_radius, self.sample_num, points, centres)


class GroupAll(nn.Module):
    """All points of each sample, as one group."""

    def __init__(self, use_xyz: bool = True) -> None:
        super().__init__()
        self.use_xyz = use_xyz

    def forward(
        self, xyz: Tensor, new_xyz: Tensor | None, features: Tensor | None = None
    ) -> Tensor:
        """From `xyz` [B, N, 3] and `features` [B, C, N], returns [B, 3 + C, 1, N].

        `new_xyz` is not used. Without features, the positions are returned whatever `use_xyz` is.
        """
        check_clouds("xyz", xyz)
        if features is None:
            return xyz.mT.unsqueeze(2)
        return (torch.cat([xyz.mT, features], 1) if self.use_xyz else features).unsqueeze(2)
