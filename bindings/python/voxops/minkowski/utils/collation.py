"""Joins samples into a batch whose coordinates start with the sample's number."""

import logging
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor

from voxops._runtime.arguments import Array, as_tensor, floor_to_int32

__all__ = ["SparseCollation", "batch_sparse_collate", "batched_coordinates", "sparse_collate"]

_Device = torch.device | str | None


def batched_coordinates(
    coords: Sequence[Array], dtype: torch.dtype = torch.int32, device: _Device = None
) -> Tensor:
    """Join [Ni, D] clouds into one [sum Ni, 1 + D] tensor. int32 floors; nothing is merged."""
    if dtype not in (torch.int32, torch.float32):
        raise AssertionError(f"dtype must be torch.int32 or torch.float32, got {dtype}")
    clouds = [as_tensor("each of coords", cloud) for cloud in coords]
    if not clouds or any(c.dim() != 2 or c.shape[1] != clouds[0].shape[1] for c in clouds):
        shapes = [list(cloud.shape) for cloud in clouds[:8]]
        raise AssertionError(f"coords must be a list of [N, D] clouds with one D, got {shapes}")
    rows = []
    for sample, cloud in enumerate(clouds):
        cells = floor_to_int32("coords", cloud) if dtype == torch.int32 else cloud.float()
        rows.append(torch.nn.functional.pad(cells.to(device or "cpu"), (1, 0), value=sample))
    return torch.cat(rows)


def sparse_collate(
    coords: Sequence[Array],
    feats: Sequence[Array],
    labels: Sequence[Any] | None = None,
    dtype: torch.dtype = torch.int32,
    device: _Device = None,
) -> tuple[Any, ...]:
    """Return (coords, feats), and the labels if given: joined if they are arrays, else a list."""
    batch = batched_coordinates(coords, dtype, device)
    features = [as_tensor("each of feats", sample) for sample in feats]
    points, rows = [len(cloud) for cloud in coords], [len(sample) for sample in features]
    if rows != points:
        raise AssertionError(f"feats must have the rows of coords, {points}, got {rows}")
    if labels is None:
        return batch, torch.cat(features)
    if len(labels) != len(coords):
        raise AssertionError(f"labels must have {len(coords)} samples, got {len(labels)}")
    if not all(isinstance(sample, (Tensor, np.ndarray)) for sample in labels):
        return batch, torch.cat(features), list(labels)
    arrays = [torch.atleast_1d(as_tensor("each of labels", sample)) for sample in labels]
    return batch, torch.cat(features), torch.cat(arrays)


def batch_sparse_collate(
    data: Sequence[Sequence[Any]], dtype: torch.dtype = torch.int32, device: _Device = None
) -> tuple[Any, ...]:
    """`sparse_collate` for a list of (coords, feats) or (coords, feats, labels) samples."""
    if {len(sample) for sample in data} not in ({2}, {3}):
        raise AssertionError("data must be a list of (coords, feats) or (coords, feats, labels)")
    coords, feats, *labels = zip(*data, strict=True)
    return sparse_collate(coords, feats, labels[0] if labels else None, dtype, device)


class SparseCollation:
    """A `collate_fn`. A positive limit on the points keeps the leading samples that fit."""

    def __init__(
        self, limit_numpoints: int = -1, dtype: torch.dtype = torch.int32, device: _Device = None
    ) -> None:
        self.limit_numpoints = limit_numpoints
        self.dtype = dtype
        self.device = device

    def __call__(self, list_data: Sequence[Sequence[Any]]) -> tuple[Any, ...]:
        limit = self.limit_numpoints
        totals = list(accumulate(len(sample[0]) for sample in list_data))
        kept = sum(limit <= 0 or total <= limit for total in totals)
        if totals and kept == 0:
            raise AssertionError(f"the first sample's {totals[0]} points exceed limit_numpoints")
        if kept < len(totals):
            logging.getLogger(__name__).warning(
                "%d points exceed limit_numpoints=%d; keeping %d of %d samples",
                *(totals[-1], limit, kept, len(totals)),
            )
        return batch_sparse_collate(list_data[:kept], self.dtype, self.device)
