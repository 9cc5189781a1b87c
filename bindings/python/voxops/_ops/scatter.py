"""Reduction of point features over voxels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops


class Grouping:
    """Which of N points fall in which of M voxels.

    It comes from `group_points` or `dynamic_scatter`. Its tables are not checked again when it is
    reused, so leave them unchanged.
    """

    def __init__(self, _tables: Sequence[Tensor], /) -> None:
        self._coords, self._point_to_voxel, self._order, self._offsets = _tables

    @property
    def coords(self) -> Tensor:
        """[M, D]: the voxels, ascending lexicographically."""
        return self._coords

    @property
    def point_to_voxel(self) -> Tensor:
        """int32 [N]: each point's voxel, or -1 if it was dropped."""
        return self._point_to_voxel

    @property
    def order(self) -> Tensor:
        """int32 [N]: the points, stably sorted by voxel, with the dropped ones last."""
        return self._order

    @property
    def offsets(self) -> Tensor:
        """int32 [M + 1]: voxel v holds the points order[offsets[v]:offsets[v + 1]]."""
        return self._offsets

    def to(self, device: torch.device | str) -> "Grouping":
        """The same grouping on another device."""
        tables = self._coords, self._point_to_voxel, self._order, self._offsets
        return Grouping([table.to(device=device) for table in tables])

    def __repr__(self) -> str:
        sizes = f"points={len(self._order)}, voxels={len(self._coords)}"
        return f"Grouping({sizes}, device='{self._coords.device}')"


class Scattered(NamedTuple):
    """One row per occupied voxel, ascending lexicographically."""

    features: Tensor
    """[M, C]."""
    coords: Tensor
    """[M, D], in the dtype of the points' coordinates."""
    grouping: Grouping
    """Pass it in place of the coordinates to reduce other features of the same points."""


def group_points(coords: Tensor) -> Grouping:
    """Group points by int32 or int64 coordinates [N, D]. A row with a negative entry is dropped."""
    return Grouping(ops.group_points.default(coords))


def dynamic_scatter(features: Tensor, coords: Tensor | Grouping, reduce: str = "mean") -> Scattered:
    """Reduce the features of each voxel's points.

    Args:
        features: Floating [N, C]. Gradients reach them; a maximum's goes to its lowest row.
        coords: As for `group_points`. With a `Grouping`, nothing is sorted or waited for.
        reduce: 'sum', 'mean' or 'max'.
    """
    if isinstance(coords, Grouping):
        grouping = coords
        reduced = ops._reduce_groups.default(
            features, grouping.point_to_voxel, grouping.order, grouping.offsets, True, reduce
        )
    else:
        reduced, *tables = ops.dynamic_scatter.default(features, coords, reduce)
        grouping = Grouping(tables)
    return Scattered(reduced, grouping.coords, grouping)


@register_fake("voxops::_group_by_index")
def _group_by_index(point_to_voxel: Tensor, voxels: int) -> Tensors:
    return empty(point_to_voxel, point_to_voxel.shape[0]), empty(point_to_voxel, voxels + 1)


@register_fake("voxops::group_points")
def _group_points(coords: Tensor) -> Tensors:
    voxels = data_dependent_size(coords.shape[0])
    point_to_voxel = empty(coords, coords.shape[0], dtype=torch.int32)
    voxel_coords = empty(coords, voxels, coords.shape[1])
    return voxel_coords, point_to_voxel, *_group_by_index(point_to_voxel, voxels)


@register_fake("voxops::_reduce_groups")
def _reduce_groups(
    features: Tensor,
    point_to_voxel: Tensor,
    order: Tensor,
    offsets: Tensor,
    crowded: bool,
    reduce: str,
) -> Tensor:
    return empty(features, offsets.shape[0] - 1, features.shape[1])


@register_fake("voxops::_max_groups")
def _max_groups(
    features: Tensor, point_to_voxel: Tensor, order: Tensor, offsets: Tensor, crowded: bool
) -> Tensors:
    maxima = _reduce_groups(features, point_to_voxel, order, offsets, crowded, "max")
    return maxima, empty(offsets, *maxima.shape)


@register_fake("voxops::_reduce_groups_backward")
def _reduce_groups_backward(
    grad: Tensor, point_to_voxel: Tensor, offsets: Tensor, winners: Tensor | None, reduce: str
) -> Tensor:
    return empty(grad, point_to_voxel.shape[0], grad.shape[1])


@register_fake("voxops::_spread_groups")
def _spread_groups(
    features: Tensor, point_to_voxel: Tensor, order: Tensor, offsets: Tensor, crowded: bool
) -> Tensor:
    return empty(features, point_to_voxel.shape[0], features.shape[1])
