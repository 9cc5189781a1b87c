"""Switches voxops' import hook on while Python starts, after `python -m voxops enable`.

Importing voxops would load torch into every process of the environment. So this module stands
beside the package, and poses as the package's folder `_hooks`, from which it loads only the finder.
"""

import os
from importlib import import_module

# pathlib takes longer to import than all of this.
__path__ = [os.path.join(os.path.dirname(__file__), "voxops", "_hooks")]  # noqa: PTH118, PTH120


def start(replaced: list[str]) -> None:
    finder = import_module(".finder", __name__)
    finder.FINDER.serve(finder.PACKAGES, replaced)
