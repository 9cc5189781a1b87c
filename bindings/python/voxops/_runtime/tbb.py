"""Finds the oneTBB that the CPU backend runs on."""

import contextlib
import ctypes
from importlib import metadata
from pathlib import Path

_LIBRARY = "libtbb.so.12"


def load_tbb() -> None:
    """Load the library of the `tbb` package, wherever pip has put it.

    The package installs outside site-packages, where the dynamic linker does not look. If it is
    absent, the backend has its own oneTBB or the system's, or else reports the missing library.
    """
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("tbb") or []:
            if file.name == _LIBRARY and Path(file.locate()).exists():
                ctypes.CDLL(str(file.locate()))
