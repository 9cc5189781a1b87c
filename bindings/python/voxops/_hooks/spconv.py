"""The top-level package `spconv`, whose layers are in `spconv.pytorch`."""

from voxops import spconv as pytorch
from voxops.spconv import ConvAlgo, __version__, constants, core, utils

__all__ = ["ConvAlgo", "__version__", "constants", "core", "pytorch", "utils"]
__path__: list[str] = []  # Only a package can have submodules.
