"""The Point Cloud Library's PCD files, read by pypcd4."""

import io
import re
from pathlib import Path

import numpy as np

from voxops._tools.cli import import_extra
from voxops._tools.demo.scan_columns import Arrays
from voxops._tools.demo.scan_formats import check_count, fields, parsing, tidy_lines

_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*DATA[ \t]+(\w+)[ \t]*(\r\n|\r|\n)")
_COLOUR_SHIFTS = {"red": 16, "green": 8, "blue": 0}


def read(path: Path) -> Arrays:
    pypcd4 = import_extra("pypcd4")
    file = io.BytesIO(b"".join(_cleaned_parts(path.read_bytes())))
    with parsing("a PCD 0.7 file"):
        cloud = pypcd4.PointCloud.from_fileobj(file)
    check_count(cloud.pc_data.size, cloud.metadata.points)
    arrays: Arrays = {}
    for name, values in fields(cloud.pc_data).items():
        if name in ("rgb", "rgba") and values.itemsize == 4:
            # The field's bytes are the colour. As a float, an opaque colour can be NaN.
            bits = values.view(np.uint32)
            arrays |= {c: (bits >> shift).astype(np.uint8) for c, shift in _COLOUR_SHIFTS.items()}
        elif not name.startswith("#"):  # pypcd4 gives padding a random name that starts with #.
            arrays[name] = values
    return arrays


def _cleaned_parts(content: bytes) -> list[bytes]:
    """The file in parts, without the comments and spacing that PCL accepts and pypcd4 refuses."""
    end = _END_OF_HEADER.search(content)
    if end is None:
        raise ValueError("truncated, or not a PCD file: no DATA line ends its header")
    header = [line for line in tidy_lines(content[: end.end()]) if not line.startswith(b"#")]
    _check_fields(header)
    body = content[end.end() :]
    return header + (tidy_lines(body) if end[1] == b"ascii" else [body])


def _check_fields(header: list[bytes]) -> None:
    """pypcd4 reports lists of unequal length only as an index that is out of range."""
    lengths = {line.split()[0]: len(line.split()) - 1 for line in header}
    found = {key: lengths.get(key.encode(), 0) for key in ("FIELDS", "SIZE", "TYPE", "COUNT")}
    if len(set(found.values())) > 1:
        entries = ", ".join(f"{length} for {key}" for key, length in found.items())
        raise ValueError(f"its PCD header must have one entry per field, and has {entries}")
