"""Moving feature rows between points and voxels, with gradients that repeat bit for bit."""

import torch
from torch import Tensor

from voxops._runtime.native import ops
from voxops._runtime.tracing import is_traced, require
from voxops._sparse.modes import QuantizationMode

_MAX_LISTED_SAMPLES = 2**22  # Even an unused sample number costs a tensor.
_REDUCTIONS = {
    QuantizationMode.UNWEIGHTED_AVERAGE: "mean",
    QuantizationMode.UNWEIGHTED_SUM: "sum",
    QuantizationMode.MAX_POOL: "max",
}


def _tables(point_to_voxel: Tensor, voxels: int) -> tuple[Tensor, ...]:
    """Each point's voxel, the order and the offsets, as the private operators take them."""
    narrow = point_to_voxel.int()
    return narrow, *ops._group_by_index.default(narrow, voxels)


def reduced(features: Tensor, point_to_voxel: Tensor, voxels: int, reduce: str) -> Tensor:
    """[voxels, C]: the "sum", "mean" or "max" of each voxel's rows. A voxel of -1 is a gap."""
    tables = _tables(point_to_voxel, voxels)
    result: Tensor = ops._reduce_groups.default(features, *tables, True, reduce)
    return result


def to_voxels(
    features: Tensor, point_to_voxel: Tensor, voxels: int, mode: QuantizationMode
) -> Tensor:
    """One row per voxel, from the rows of its points. A voxel with none gets zeros."""
    if mode in _REDUCTIONS:
        return reduced(features, point_to_voxel, voxels, _REDUCTIONS[mode])
    occupied, firsts = first_points(point_to_voxel, voxels)
    if mode is not QuantizationMode.RANDOM_SUBSAMPLE:
        is_lone = torch.full((), firsts.shape[0], device="cpu") == point_to_voxel.shape[0]
        message = f"coordinates repeat, which quantization_mode {mode.name} does not allow"
        firsts = require(firsts, is_lone, message)
    return place(features.index_select(0, firsts), occupied, voxels)


def first_points(point_to_voxel: Tensor, voxels: int) -> tuple[Tensor, Tensor]:
    """The voxels that have a point, and the first point of each."""
    _, order, offsets = _tables(point_to_voxel, voxels)
    occupied = (offsets[1:] > offsets[:-1]).nonzero()[:, 0]
    return occupied, order[offsets[occupied]]


def to_points(features: Tensor, point_to_voxel: Tensor) -> Tensor:
    """Each point's row of the voxels' features."""
    if not (features.requires_grad or (is_traced(features) and features.is_floating_point())):
        return features.index_select(0, point_to_voxel)
    tables = _tables(point_to_voxel, features.shape[0])
    result: Tensor = ops._spread_groups.default(features, *tables, True)
    return result


def place(features: Tensor, rows: Tensor, size: int) -> Tensor:
    """The features at the distinct `rows` of `size` rows of zeros."""
    return features.new_zeros(size, features.shape[1]).index_copy(0, rows, features)


def sorted_by_sample(samples: Tensor) -> tuple[Tensor, list[int]]:
    """The rows stably sorted by sample, and how many each sample from 0 to the largest has."""
    if len(samples) == 0:
        return samples.long(), []
    low, high = torch.stack(samples.aminmax()).tolist()
    if low < 0 or high >= _MAX_LISTED_SAMPLES:
        raise ValueError(
            f"to be split by sample, coordinates must number them from 0 to below "
            f"{_MAX_LISTED_SAMPLES}, got {low} to {high}"
        )
    return samples.argsort(stable=True), samples.bincount().tolist()


def rows_per_sample(samples: Tensor) -> list[Tensor]:
    """The rows of each sample from 0 to the largest, in their order."""
    order, counts = sorted_by_sample(samples)
    return list(order.split(counts)) if counts else []
