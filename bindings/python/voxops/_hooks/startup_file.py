"""The path configuration file that switches the hook on for a whole environment."""

import site
import sysconfig
from collections.abc import Collection
from pathlib import Path

# Python runs a line of a .pth file that begins with `import`. An uninstaller leaves the file
# behind, so the line does nothing if the start-up module is gone.
_TEXT = """\
# Written by `python -m voxops enable`. Delete this file to undo that.
import importlib.machinery; importlib.machinery.PathFinder.find_spec("_voxops_startup") and \
importlib.import_module("_voxops_startup").start({replaced!r})
"""


def location() -> Path:
    """In the user's own packages if voxops is installed there, else in the environment's."""
    installed_in, user_packages = Path(__file__).parents[2], Path(site.getusersitepackages())
    folder = user_packages if installed_in == user_packages else sysconfig.get_path("purelib")
    return Path(folder, "voxops.pth")


def text(replaced: Collection[str]) -> str:
    return _TEXT.format(replaced=sorted(replaced))
