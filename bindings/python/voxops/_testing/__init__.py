"""What every backend and every operator is tested with.

Each module in `families` holds a family's references, its conformance cases and its sample
arguments. A module that is put there is found, with no list to edit.
"""

import importlib
import pkgutil

from voxops._testing import families
from voxops._testing.case import CASES, Trial
from voxops._testing.sample import SAMPLES, Scene

for _family in pkgutil.iter_modules(families.__path__):
    importlib.import_module(f"{families.__name__}.{_family.name}")

__all__ = ["CASES", "SAMPLES", "Scene", "Trial"]
