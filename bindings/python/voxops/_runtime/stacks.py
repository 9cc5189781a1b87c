"""Stacked samples as other libraries give them: with a count for each, and indices from its start.

Nothing here waits for the device.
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
