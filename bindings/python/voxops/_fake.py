"""Fake-tensor rules: the shapes and dtypes of outputs, for torch.compile and torch.export."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.library import register_fake

Tensors = tuple[Tensor, ...]


def _data_dependent_size() -> Any:
    return torch.library.get_ctx().new_dynamic_size()


def _empty(like: Tensor, *shape: Any, dtype: torch.dtype | None = None) -> Tensor:
    return like.new_empty(shape, dtype=dtype)


@register_fake("voxops::unique_rows")
def _unique_rows(rows: Tensor) -> Tensors:
    index = _empty(rows, _data_dependent_size(), dtype=torch.int64)
    return index, _empty(index, rows.shape[0])


@register_fake("voxops::_quantize_points")
def _quantize_points(
    points: Tensor, voxel_size: Sequence[float], coord_dtype: torch.dtype
) -> Tensors:
    index, inverse = _unique_rows(points)
    return _empty(points, index.shape[0], points.shape[1], dtype=coord_dtype), index, inverse


@register_fake("voxops::_voxel_labels")
def _voxel_labels(labels: Tensor, index: Tensor, inverse: Tensor, ignore_label: int) -> Tensor:
    return _empty(labels, index.shape[0])


@register_fake("voxops::dynamic_voxelize")
def _dynamic_voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    sample_sizes: Sequence[int] | None = None,
) -> Tensor:
    return _empty(points, points.shape[0], 3 if sample_sizes is None else 4, dtype=torch.int32)


@register_fake("voxops::hard_voxelize")
def _hard_voxelize(
    points: Tensor,
    voxel_size: Sequence[float],
    point_range: Sequence[float],
    max_points: int,
    max_voxels: int | None = None,
    sample_sizes: Sequence[int] | None = None,
) -> Tensors:
    voxels = _data_dependent_size()
    coords = _empty(points, voxels, 3 if sample_sizes is None else 4, dtype=torch.int32)
    slots = _empty(points, voxels, max_points, points.shape[1])
    return slots, coords, _empty(coords, voxels), _empty(coords, points.shape[0])


@register_fake("voxops::_hard_voxelize_backward")
def _hard_voxelize_backward(grad: Tensor, point_to_slot: Tensor) -> Tensor:
    return _empty(grad, point_to_slot.shape[0], grad.shape[2])


@register_fake("voxops::_group_by_index")
def _group_by_index(point_to_voxel: Tensor, voxels: int) -> Tensors:
    return _empty(point_to_voxel, point_to_voxel.shape[0]), _empty(point_to_voxel, voxels + 1)


@register_fake("voxops::group_points")
def _group_points(coords: Tensor) -> Tensors:
    voxels = _data_dependent_size()
    point_to_voxel = _empty(coords, coords.shape[0], dtype=torch.int32)
    voxel_coords = _empty(coords, voxels, coords.shape[1])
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
    return _empty(features, offsets.shape[0] - 1, features.shape[1])


@register_fake("voxops::_max_groups")
def _max_groups(
    features: Tensor, point_to_voxel: Tensor, order: Tensor, offsets: Tensor, crowded: bool
) -> Tensors:
    maxima = _reduce_groups(features, point_to_voxel, order, offsets, crowded, "max")
    return maxima, _empty(offsets, *maxima.shape)


@register_fake("voxops::_reduce_groups_backward")
def _reduce_groups_backward(
    grad: Tensor, point_to_voxel: Tensor, offsets: Tensor, winners: Tensor | None, reduce: str
) -> Tensor:
    return _empty(grad, point_to_voxel.shape[0], grad.shape[1])


@register_fake("voxops::_spread_groups")
def _spread_groups(
    features: Tensor, point_to_voxel: Tensor, order: Tensor, offsets: Tensor, crowded: bool
) -> Tensor:
    return _empty(features, point_to_voxel.shape[0], features.shape[1])


@register_fake("voxops::_pool")
def _pool(features: Tensor, neighbors: Tensor, reverse: Tensor | None, reduce: str) -> Tensors:
    rows, channels = neighbors.shape[0], features.shape[1]
    winners = _empty(neighbors, rows if reduce == "max" and reverse is not None else 0, channels)
    return _empty(features, rows, channels), _empty(neighbors, rows), winners


@register_fake("voxops::_pool_backward")
def _pool_backward(
    grad: Tensor, reverse: Tensor, counts: Tensor, winners: Tensor, reduce: str
) -> Tensor:
    return _empty(grad, reverse.shape[0], grad.shape[1])


@register_fake("voxops::_sum_rows")
def _sum_rows(rows: Tensor) -> Tensor:
    return _empty(rows, rows.shape[1])


@register_fake("voxops::_convolve")
def _convolve(
    features: Tensor,
    weight: Tensor,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    neighbors: Tensor,
    *plans: object,
) -> Tensor:
    return _empty(features, neighbors.shape[0], weight.shape[2])


@register_fake("voxops::_convolve_backward_input")
def _convolve_backward_input(
    grad: Tensor, weight: Tensor, groups: int, reverse: Tensor, plan: Tensors, mirrored: bool
) -> Tensor:
    return _empty(grad, reverse.shape[0], groups * weight.shape[1])


@register_fake("voxops::_convolve_backward_weight")
def _convolve_backward_weight(
    features: Tensor, grad: Tensor, weight: Tensor, groups: int, neighbors: Tensor, pairs: Tensors
) -> Tensor:
    return _empty(weight, *weight.shape)


def _empty_image(like: Tensor, *shape: Any) -> Tensor:
    last = not like.is_contiguous() and like.is_contiguous(memory_format=torch.channels_last)
    layout = torch.channels_last if last else torch.contiguous_format
    return torch.empty(shape, dtype=like.dtype, device=like.device, memory_format=layout)


@register_fake("voxops::masked_conv2d")
def _masked_conv2d(input: Tensor, mask: Tensor, weight: Tensor, *settings: object) -> Tensor:
    return _empty_image(input, input.shape[0], weight.shape[0], *mask.shape[1:])


@register_fake("voxops::_masked_conv2d_backward")
def _masked_conv2d_backward(
    grad: Tensor, input: Tensor, mask: Tensor, weight: Tensor, *settings: Any
) -> Tensors:
    gradients = (
        _empty_image(input, *input.shape),
        _empty(weight, *weight.shape),
        _empty(weight, weight.shape[0]),
    )
    return tuple(
        g if wanted else _empty(grad, 0) for g, wanted in zip(gradients, settings[-1], strict=True)
    )


@register_fake("voxops::_weigh_corners")
def _weigh_corners(
    features: Tensor, table: Tensor, weights: Tensor, rows: int, adjoint: bool
) -> Tensor:
    return _empty(features, rows if adjoint else table.shape[0], features.shape[1])
