"""One uint64 per row of a NumPy matrix of whole numbers."""

from typing import Any

import numpy as np
import numpy.typing as npt

__all__ = ["fnv_hash_vec", "ravel_hash_vec"]

_FNV_BASIS = np.uint64(14695981039346656037)
_FNV_PRIME = np.uint64(1099511628211)


def _rows(arr: npt.ArrayLike) -> npt.NDArray[np.int64]:
    rows = np.asarray(arr)
    if rows.ndim != 2:
        raise ValueError(f"arr must be 2-dimensional, got shape {list(rows.shape)}")
    return rows.astype(np.int64)


def fnv_hash_vec(arr: npt.ArrayLike) -> npt.NDArray[Any]:
    """The 64-bit FNV-1 hash, with a whole value in the place of each byte."""
    rows = _rows(arr)
    hashes = np.full(len(rows), _FNV_BASIS)
    for column in rows.T.view(np.uint64):
        hashes = (hashes * _FNV_PRIME) ^ column
    return hashes


def ravel_hash_vec(arr: npt.ArrayLike) -> npt.NDArray[Any]:
    """Each row's place, in row-major order, in the smallest box around all rows."""
    rows = _rows(arr)
    places = np.zeros(len(rows), np.uint64)
    for column in (rows - rows.min(0)).T.view(np.uint64) if len(rows) else ():
        places = places * (column.max() + np.uint64(1)) + column
    return places
