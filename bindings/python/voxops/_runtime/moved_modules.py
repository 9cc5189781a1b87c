"""Keeps importable the private modules that pickles of earlier releases can name."""

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# From the path in a release to today's. tests/releases lists the names that each must still hold.
_MOVED = {
    "voxops._arguments": "voxops._runtime.arguments",
    "voxops._cli": "voxops._tools.cli",
    "voxops._conformance": "voxops._testing",
    "voxops._conformance.case": "voxops._testing.case",
    "voxops._conformance.sparse_references": "voxops._testing.sparse_references",
    "voxops._demo": "voxops._tools.demo",
    "voxops._demo.stages": "voxops._tools.demo.stages",
    "voxops._demo.unet": "voxops._tools.demo.unet",
    "voxops._scatter": "voxops._ops.scatter",
    "voxops.nn._norm": "voxops.nn._normalization",
    "voxops.nn._sync_norm": "voxops.nn._sync_normalization",
}


class _MovedModules:
    """An importer that answers an old path with a module that forwards to the new one."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _MOVED:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary empty module."""

    def exec_module(self, module: ModuleType) -> None:
        successor = importlib.import_module(_MOVED[module.__name__])
        vars(module)["__getattr__"] = functools.partial(getattr, successor)


def serve_moved_modules() -> None:
    """Nothing is imported until an old path is asked for."""
    sys.meta_path.append(_MovedModules())
