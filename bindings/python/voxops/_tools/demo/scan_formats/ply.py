"""The vertices of a PLY file, read by plyfile."""

import re
import tempfile
from pathlib import Path

from voxops._tools.cli import import_extra
from voxops._tools.demo.scan_columns import Arrays
from voxops._tools.demo.scan_formats import fields, tidy_lines

_END_OF_HEADER = re.compile(rb"[\r\n][ \t]*end_header[ \t]*(\r\n|\r|\n)")


def read(path: Path) -> Arrays:
    plyfile = import_extra("plyfile")
    parts = _cleaned_parts(path.read_bytes())
    # plyfile maps a real file into memory, but reads any other stream one value at a time.
    with tempfile.TemporaryFile() as file:
        file.writelines(parts)
        file.seek(0)
        try:
            ply = plyfile.PlyData.read(file)
        except plyfile.PlyHeaderParseError as error:
            line = parts[error.line - 1].decode().strip()
            raise ValueError(f"its PLY header has {line!r}: {error.message}") from error
        except (plyfile.PlyParseError, ValueError, OverflowError, MemoryError) as error:
            raise ValueError(f"truncated, or its data does not fit its header ({error})") from error
    if "vertex" not in ply:
        raise ValueError("it has no vertex element with the properties x, y and z")
    return fields(ply["vertex"].data)


def _cleaned_parts(content: bytes) -> list[bytes]:
    """The header's lines and then the data, without the exporters' habits that plyfile refuses."""
    if not content.lstrip().startswith(b"ply"):
        raise ValueError(f"not a PLY file: it starts with {content[:8]!r}, and not with ply")
    end = _END_OF_HEADER.search(content)
    if end is None:
        raise ValueError("truncated: its PLY header has no end_header line")
    header = [
        line.replace(b"property bool ", b"property uchar ")
        for line in tidy_lines(content[: end.end()])
        if not line.startswith((b"comment", b"obj_info"))
    ]
    if foreign := [line for line in header if not line.isascii()]:
        line = foreign[0].decode(errors="replace").strip()
        raise ValueError(f"PLY allows only ASCII names, and its header has {line!r}")
    body = content[end.end() :]
    return header + (tidy_lines(body) if b"format ascii 1.0\n" in header else [body])
