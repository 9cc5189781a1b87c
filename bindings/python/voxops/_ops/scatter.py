"""Reduction of point features over voxels."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import Tensors, data_dependent_size, empty
from voxops._runtime.native import ops


class Grouping:
    """Records which of N points fall in which of M voxels, so that they are sorted only once.

    Get one from `group_points`, `dynamic_scatter` or `group_by_index`. It can be saved. Its tables
    are not checked again when it is reused, so leave them unchanged.

    Waits for the device:
        No, not to read its tables or to reduce with it.

    Examples:
        >>> grouping = voxops.group_points(torch.tensor([[7], [2], [-1], [7]]))
        >>> grouping.order.tolist(), grouping.offsets.tolist()
        ([1, 0, 3, 2], [0, 1, 3])
    """

    def __init__(self, _tables: Sequence[Tensor], /) -> None:
        self._coords, self._point_to_voxel, self._order, self._offsets = _tables

    @property
    def coords(self) -> Tensor:
        """[M, D]: the coordinates of the voxels, ascending lexicographically."""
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
        """int32 [M + 1]: voxel v holds the points `order[offsets[v]:offsets[v + 1]]`."""
        return self._offsets

    def to(self, device: torch.device | str) -> "Grouping":
        """Return the same grouping on `device`."""
        tables = self._coords, self._point_to_voxel, self._order, self._offsets
        return Grouping([table.to(device=device) for table in tables])

    def __repr__(self) -> str:
        sizes = f"points={len(self._order)}, voxels={len(self._coords)}"
        return f"Grouping({sizes}, device='{self._coords.device}')"


class Scattered(NamedTuple):
    """The result of `dynamic_scatter`, with a row for each of M voxels.

    Attributes:
        features: [M, C]: the reduced features.
        coords: [M, D], in the dtype of the points' coordinates, ascending lexicographically.
        grouping: Pass it in place of the coordinates to reduce other features of the same points.

    Examples:
        >>> first = voxops.dynamic_scatter(torch.rand(3, 4), torch.tensor([[7], [2], [7]]))
        >>> voxops.dynamic_scatter(torch.ones(3, 1), first.grouping, "sum").features.tolist()
        [[1.0], [2.0]]
    """

    features: Tensor
    coords: Tensor
    grouping: Grouping


def group_points(coords: Tensor) -> Grouping:
    """Sort points into voxels by their coordinates, for several reductions.

    This is not mmcv's function of the same name, which is `gather` here.

    Args:
        coords: int32 or int64 [N, D]: each point's cell. A row with a negative entry is dropped.

    Returns:
        A `Grouping` of the M distinct cells, which ascend lexicographically.

    Waits for the device:
        Once, to learn M.

    Examples:
        >>> grouping = voxops.group_points(torch.tensor([[7], [2], [-1], [7]]))
        >>> grouping.coords.tolist(), grouping.point_to_voxel.tolist()
        ([[2], [7]], [1, 0, -1, 1])
    """
    return Grouping(ops.group_points.default(coords))


def dynamic_scatter(features: Tensor, coords: Tensor | Grouping, reduce: str = "mean") -> Scattered:
    """Reduce the features of the points that have equal coordinates.

    Args:
        features: Floating [N, C]. Gradients reach them, and a maximum's goes to its lowest row.
        coords: int32 or int64 [N, D]: each point's cell. A row with a negative entry is dropped,
            and gets a gradient of 0. A `Grouping` of the same points may take their place.
        reduce: "sum", "mean" or "max".

    Returns:
        A `Scattered` with a row for each of the M voxels. They ascend lexicographically, so a
        leading sample column keeps each sample together.

    Waits for the device:
        Once, to learn M. With a `Grouping` it neither sorts nor waits.

    Examples:
        >>> features, coords = torch.tensor([[1.0], [2], [5]]), torch.tensor([[7], [2], [7]])
        >>> voxels = voxops.dynamic_scatter(features, coords, "mean")
        >>> voxels.coords.tolist(), voxels.features.tolist()
        ([[2], [7]], [[2.0], [3.0]])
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
