"""Raw float32 values, as in KITTI's and nuScenes' .bin files, which have no header."""

from pathlib import Path

import numpy as np

from voxops._tools.demo.scan_columns import Arrays
from voxops._tools.demo.street import Scan

_PLAUSIBLE_COLUMNS = range(3, 17)


def read(path: Path, columns: int | None = None) -> Arrays:
    if path.stat().st_size % 4:
        raise ValueError("truncated, or not raw float32: its size is no multiple of 4 bytes")
    values = np.fromfile(path, "<f4")
    fitting = [count for count in _PLAUSIBLE_COLUMNS if len(values) % count == 0]
    if columns is None:
        likely = _likely_columns(values)
        if fitting != [likely]:
            raise ValueError(
                f"the column count is in doubt: its {len(values):,} values would fit "
                f"{', '.join(map(str, fitting)) or 'no usual count of'} columns, and look most "
                f"like {likely}. Give it with --columns (KITTI has 4, nuScenes 5)"
            )
        columns = likely
    if columns < 3:
        raise ValueError(f"--columns must be at least 3, got {columns}")
    if len(values) % columns:
        raise ValueError(f"truncated, or not {columns} columns: it holds {len(values):,} values")
    return {"": values.reshape(-1, columns)}


def _likely_columns(values: Scan) -> int:
    """The shortest period that sets the columns apart about as well as any does."""
    ranks = values[:200_000].argsort().argsort()
    spread = {
        count: ranks[: len(ranks) // count * count].reshape(-1, count).mean(axis=0).var()
        for count in _PLAUSIBLE_COLUMNS
        if count <= len(ranks)
    }
    return min((c for c in spread if spread[c] >= 0.95 * max(spread.values())), default=3)
