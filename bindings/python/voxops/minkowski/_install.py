"""MinkowskiEngine's module paths."""

import sys
from types import ModuleType

from voxops.minkowski import _backend

_HOME = "voxops.minkowski"
# Each of these files of MinkowskiEngine is the whole package here, so a class exists only once.
_FILES = (
    "MinkowskiBroadcast",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiCommon",
    "MinkowskiConvolution",
    "MinkowskiCoordinateManager",
    "MinkowskiInterpolation",
    "MinkowskiKernelGenerator",
    "MinkowskiNetwork",
    "MinkowskiNonlinearity",
    "MinkowskiNormalization",
    "MinkowskiOps",
    "MinkowskiPooling",
    "MinkowskiPruning",
    "MinkowskiSparseTensor",
    "MinkowskiTensor",
    "MinkowskiTensorField",
    "MinkowskiUnion",
    "sparse_matrix_functions",
)


def add_submodule_paths() -> None:
    package = sys.modules[_HOME]
    for name in _FILES:
        sys.modules[f"{_HOME}.{name}"] = package
        vars(package).setdefault(name, package)  # A class of that name comes first.


def install() -> None:
    """Make `import MinkowskiEngine`, its submodule paths and its backend give voxops."""
    package = sys.modules[_HOME]
    if sys.modules.setdefault("MinkowskiEngine", package) is not package:
        raise RuntimeError("MinkowskiEngine is imported already: call install() before that")
    compiled = ModuleType("MinkowskiEngineBackend")
    vars(compiled).update(_C=_backend, __path__=[])
    sys.modules.update({"MinkowskiEngineBackend": compiled, "MinkowskiEngineBackend._C": _backend})
    for path, module in list(sys.modules.items()):
        if path.startswith(f"{_HOME}.") and "._" not in path:
            name = path.removeprefix(f"{_HOME}.")
            sys.modules[f"MinkowskiEngine.{name}"] = module
            if name.startswith("Minkowski"):  # It puts its own folder on the search path.
                sys.modules.setdefault(name, module)
