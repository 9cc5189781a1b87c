"""The package `MinkowskiEngineBackend`, which holds MinkowskiEngine's compiled module."""

from voxops.minkowski import _backend as _C

__all__ = ["_C"]
__path__: list[str] = []  # Only a package can have submodules.
