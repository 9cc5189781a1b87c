"""Stacked samples whose indices count from each sample's start, as in mmcv and OpenPCDet.

PV-RCNN converts such indices dozens of times for one prediction, and launching the small kernels
of a conversion takes longer than the gather that follows it. So these launch as few as they can.
"""

import torch
from torch import Tensor

from voxops._runtime.stacks import offsets_of, samples_of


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
