"""MinkowskiEngine's module paths."""

import sys

from voxops._hooks.finder import PACKAGES
from voxops._hooks.install import install_packages
from voxops._hooks.table import MINKOWSKI_FILES

_HOME = "voxops.minkowski"


def add_submodule_paths() -> None:
    package = sys.modules[_HOME]
    for name in MINKOWSKI_FILES:
        sys.modules[f"{_HOME}.{name}"] = package
        vars(package).setdefault(name, package)  # A class of that name comes first.


def install() -> None:
    """Make `import MinkowskiEngine`, its submodule paths and its backend give voxops."""
    names = [name for name in PACKAGES if name.startswith("Minkowski")]
    install_packages(names, replaced=names)
