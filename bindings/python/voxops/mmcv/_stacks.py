"""Stacked samples as mmcv and OpenPCDet give them: each has a count, and indices from its start.

PV-RCNN converts such indices dozens of times for one prediction, and launching the small kernels
of a conversion takes longer than the gather that follows it. So these launch as few as they can,
and none of them waits for the device.
"""

import torch
from torch import Tensor
from torch.nn.functional import pad


def offsets_of(name: str, counts: Tensor) -> Tensor:
    """int32 [B + 1], from the numbers of rows [B]."""
    if not isinstance(counts, Tensor) or counts.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be an int32 or int64 tensor")
    if counts.dim() != 1:
        raise ValueError(f"{name} must be 1-dimensional, got shape {list(counts.shape)}")
    return pad(counts.cumsum(0, dtype=torch.int32), (1, 0))


def samples_of(offsets: Tensor, rows: int) -> Tensor:
    """int32 [rows]: each row's sample, or B for one past the last. The offsets start at 0."""
    numbers = torch.arange(rows, dtype=torch.int32, device=offsets.device)
    return torch.searchsorted(offsets[1:], numbers, out_int32=True, right=True)


def is_one_sample(*counts: Tensor) -> bool:
    """Whether these are the counts of a single sample, which is taken to hold all the rows."""
    return all(
        isinstance(count, Tensor)
        and count.dtype in (torch.int32, torch.int64)
        and count.shape == (1,)
        for count in counts
    )


def rows_of_stack(indices: Tensor, features_batch_cnt: Tensor, indices_batch_cnt: Tensor) -> Tensor:
    """`indices` [M, K] as rows of the whole stack. One outside its sample is outside the stack."""
    if is_one_sample(features_batch_cnt, indices_batch_cnt):
        return indices
    starts = offsets_of("features_batch_cnt", features_batch_cnt)
    index_starts = offsets_of("indices_batch_cnt", indices_batch_cnt)
    if starts.shape != index_starts.shape:
        raise ValueError(
            "features_batch_cnt and indices_batch_cnt must have one length, got "
            f"{len(features_batch_cnt)} and {len(indices_batch_cnt)}"
        )
    # Indices past the last sample get the sample B, which has no points.
    samples = samples_of(index_starts, indices.shape[0])
    first = starts.index_select(0, samples).unsqueeze(1)
    size = starts.diff(append=starts[-1:]).index_select(0, samples).unsqueeze(1)
    return (indices + first).masked_fill_((indices < 0) | (indices >= size), -1)
