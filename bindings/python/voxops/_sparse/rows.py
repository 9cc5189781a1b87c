"""Moving feature rows between points and voxels, with gradients that repeat bit for bit."""

import torch
from torch import Tensor

from voxops._runtime.native import ops
from voxops._sparse.modes import QuantizationMode

_MAX_LISTED_SAMPLES = 2**22  # Even an unused sample number costs a tensor.
_REDUCTIONS = {
    QuantizationMode.UNWEIGHTED_AVERAGE: "mean",
    QuantizationMode.UNWEIGHTED_SUM: "sum",
    QuantizationMode.MAX_POOL: "max",
}


def _tables(point_to_voxel: Tensor, voxels: int) -> tuple[Tensor, ...]:
    narrow = point_to_voxel.int()
    return narrow, *ops._group_by_index.default(narrow, voxels)


def reduced(features: Tensor, point_to_voxel: Tensor, voxels: int, reduce: str) -> Tensor:
    tables = _tables(point_to_voxel, voxels)
    return torch.as_tensor(ops._reduce_groups(features, *tables, True, reduce))


def to_voxels(
    features: Tensor, point_to_voxel: Tensor, voxels: int, mode: QuantizationMode
) -> Tensor:
    """One row per voxel, from the rows of its points. A voxel with none gets zeros."""
    if mode in _REDUCTIONS:
        return reduced(features, point_to_voxel, voxels, _REDUCTIONS[mode])
    _, order, offsets = _tables(point_to_voxel, voxels)
    counts = offsets.diff()
    if mode is not QuantizationMode.RANDOM_SUBSAMPLE and bool((counts > 1).any()):
        raise ValueError(f"coordinates repeat, which quantization_mode {mode.name} does not allow")
    occupied = counts.nonzero()[:, 0]
    firsts = features.index_select(0, order[offsets[occupied]])
    return place(firsts, occupied, voxels)


def to_points(features: Tensor, point_to_voxel: Tensor) -> Tensor:
    """Each point's row of the voxels' features."""
    if not features.requires_grad:
        return features.index_select(0, point_to_voxel)
    tables = _tables(point_to_voxel, len(features))
    return torch.as_tensor(ops._spread_groups(features, *tables, True))


def place(features: Tensor, rows: Tensor, size: int) -> Tensor:
    """The features at the distinct `rows` of `size` rows of zeros."""
    return features.new_zeros(size, features.shape[1]).index_copy(0, rows, features)


def rows_per_sample(samples: Tensor) -> list[Tensor]:
    """The rows of each sample from 0 to the largest, in their order."""
    if len(samples) == 0:
        return []
    low, high = torch.stack(samples.aminmax()).tolist()
    if low < 0 or high >= _MAX_LISTED_SAMPLES:
        raise ValueError(
            f"to be split by sample, coordinates must number them from 0 to below "
            f"{_MAX_LISTED_SAMPLES}, got {low} to {high}"
        )
    return list(samples.argsort(stable=True).split(samples.bincount().tolist()))
