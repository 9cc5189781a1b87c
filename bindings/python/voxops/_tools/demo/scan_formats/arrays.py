"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from voxops._tools.demo.scan_columns import Arrays
from voxops._tools.demo.scan_formats import fields, parsing


def read_npy(path: Path) -> Arrays:
    with path.open("rb") as file, parsing("a NumPy array of numbers"):
        return _named("", np.lib.format.read_array(file, allow_pickle=False))


def read_npz(path: Path) -> Arrays:
    with path.open("rb") as file, parsing("a NumPy archive of numbers"):
        members = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    arrays: Arrays = {}
    for member_name, member in members.items():
        named = _named(member_name, np.asarray(member))
        if repeated := sorted(named.keys() & arrays.keys()):
            raise ValueError(f"the columns are in doubt: two arrays hold {', '.join(repeated)}")
        arrays |= named
    return arrays


def _named(name: str, array: npt.NDArray[Any]) -> Arrays:
    return fields(array) or {name: array}
