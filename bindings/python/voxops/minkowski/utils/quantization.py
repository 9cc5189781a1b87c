"""MinkowskiEngine's quantization, with its result types. Rows come in order of first occurrence."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

import voxops
from voxops._runtime.arguments import Array, Floats, as_floats, as_tensor

__all__ = ["quantize", "quantize_label", "sparse_quantize", "unique_coordinate_map"]

_INT32 = torch.iinfo(torch.int32)


def _typed_like(coords: Array, *results: Tensor) -> list[Any]:
    """Tensors for a tensor, and int32 arrays for an array."""
    if isinstance(coords, Tensor):
        return list(results)
    return [result.int().cpu().numpy() for result in results]


def _as_labels(labels: Array, ignore_label: int, coords: Array, device: torch.device) -> Tensor:
    wide = as_tensor("labels", labels).to(device, torch.int64)
    if not isinstance(coords, Tensor):
        values = torch.cat([wide.flatten(), wide.new_tensor([ignore_label])])
        if values.min() < _INT32.min or values.max() > _INT32.max:
            raise ValueError("labels and ignore_label must fit in int32 for NumPy coordinates")
    return wide.squeeze(1) if wide.dim() == 2 else wide


def _first_rows(features: Array, index: Tensor, points: int) -> Any:
    if not hasattr(features, "shape"):
        raise TypeError(f"features must be a tensor or an array, got {type(features).__name__}")
    if tuple(features.shape[:1]) != (points,):
        raise ValueError(f"features must have {points} rows, got shape {list(features.shape)}")
    if isinstance(features, Tensor):
        return features.index_select(0, index.to(features.device))
    return features[index.cpu().numpy()]


def unique_coordinate_map(
    coordinates: Array, tensor_stride: int | Sequence[int] | Array = 1
) -> tuple[Tensor, Tensor]:
    """Return int64 (index, inverse). The stride only labels coordinates, and changes nothing."""
    index, inverse = voxops.unique_rows(as_tensor("coordinates", coordinates))
    return index, inverse


def quantize(coords: Array) -> list[Any]:
    """Return [index, inverse]. A floating tensor is truncated towards zero."""
    rows = as_tensor("coords", coords)
    if not rows.is_floating_point():
        maps = voxops.unique_rows(rows if rows.dtype == torch.int32 else rows.long())
        return _typed_like(coords, *maps)
    if not isinstance(coords, Tensor):
        raise TypeError(f"coords must be an integer array, got {coords.dtype}")
    voxels = voxops.quantize(rows.trunc())
    return [voxels.index, voxels.inverse]


def quantize_label(coords: Array, labels: Array, ignore_label: int) -> list[Any]:
    """Return [index, inverse, labels]. A voxel whose points disagree gets `ignore_label`."""
    rows = as_tensor("coords", coords)
    if rows.is_floating_point():
        raise TypeError(f"coords must hold integers, got {coords.dtype}")
    point_labels = _as_labels(labels, ignore_label, coords, rows.device)
    voxels = voxops.quantize(rows, labels=point_labels, ignore_label=ignore_label)
    return _typed_like(coords, voxels.index, voxels.inverse, voxels.labels)


def sparse_quantize(
    coordinates: Array,
    features: Array | None = None,
    labels: Array | None = None,
    ignore_label: int = -100,
    return_index: bool = False,
    return_inverse: bool = False,
    return_maps_only: bool = False,
    quantization_size: Floats | None = None,
    device: torch.device | str = "cpu",
) -> Any:
    """Return the voxels floor(coordinates / quantization_size), then whatever was asked for.

    In order: each voxel's first features, its label, `index` and `inverse`. A single result comes
    bare. The work runs on `device`, or where the coordinates are if that is left at "cpu".
    """
    if return_inverse and not return_index:
        raise AssertionError("return_inverse needs return_index")
    if isinstance(quantization_size, Tensor) and quantization_size.dim() == 0:
        raise TypeError("quantization_size must be a number or a sequence, got a 0-d tensor")
    points = as_tensor("coordinates", coordinates)
    device = torch.device(device)
    if device.type != "cpu":
        if device.index and device.index >= torch.get_device_module(device).device_count():
            raise ValueError(f"device must exist on this machine, got {device}")
        points = points.to(device)
    point_labels = None
    if labels is not None:
        point_labels = _as_labels(labels, ignore_label, coordinates, points.device)
    voxels = voxops.quantize(
        points,
        1.0 if quantization_size is None else as_floats("quantization_size", quantization_size),
        labels=point_labels,
        ignore_label=ignore_label,
        coord_dtype=torch.int32,
    )
    if return_maps_only and labels is None:
        return (voxels.index, voxels.inverse) if return_inverse else voxels.index

    results = [voxels.coords] if labels is None else [voxels.coords, voxels.labels]
    if return_index:
        results += [voxels.index, voxels.inverse] if return_inverse else [voxels.index]
    if labels is not None:
        results = _typed_like(coordinates, *results)
    if features is not None:
        results.insert(1, _first_rows(features, voxels.index, len(points)))
    return results[0] if len(results) == 1 else tuple(results)
