"""One module per file format. Its reader returns the file's arrays, or raises a ValueError."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy.typing as npt

from voxops._tools.demo.scan_columns import Arrays


@contextlib.contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Surrounds a library's call. On bad bytes the libraries raise errors of many types."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        raise ValueError(f"truncated, damaged or not {kind} ({detail})") from error


def fields(records: npt.NDArray[Any]) -> Arrays:
    """The fields of a structured array. The rows of an organized cloud are joined."""
    return {name: records.reshape(-1)[name] for name in records.dtype.names or ()}


def check_count(found: int, promised: int) -> None:
    """The libraries return what there is of a file that ends between two points."""
    if found != promised:
        cause = "truncated" if found < promised else "damaged"
        raise ValueError(f"{cause}: its header promises {promised:,} points, and it has {found:,}")


def tidy_lines(text: bytes) -> list[bytes]:
    """The lines that are not blank, each with single spaces between its words and a newline."""
    return [b" ".join(words) + b"\n" for line in text.splitlines() if (words := line.split())]
