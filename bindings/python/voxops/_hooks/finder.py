"""The importer behind the hook.

Python's start-up loads this file as `_voxops_startup.finder`, without the package around it. So it
imports only the table, by a relative name, and modules of the standard library that cost next to
nothing, which rules out `typing`.
"""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder

from .table import REPLACED_THROUGH, SERVED, SUPERSEDED, WRAPPERS, Wrappers

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Sequence
    from types import ModuleType
    from typing import Any


def package_of(name: str) -> str:
    return name.partition(".")[0]


def is_replaced(name: str, replaced: Container[str]) -> bool:
    """Whether these top-level names ask for ours in place of a real module of this name."""
    return REPLACED_THROUGH.get(name, package_of(name)) in replaced


# The top-level names, by which the hook is switched on.
PACKAGES = frozenset(map(package_of, [*SERVED, *WRAPPERS]))


def is_ours(name: str) -> bool:
    """Whether the name has been imported, and gave its adapter."""
    module = sys.modules.get(name)
    return module is not None and module is sys.modules.get(SERVED.get(name, ""))


def replace_wrappers(module: ModuleType, wrappers: Wrappers) -> None:
    adapter = import_module(wrappers.adapter)
    for name in wrappers.names:
        setattr(module, name, getattr(adapter, name))
        if wrappers.in_registry:
            layers = import_module("mmengine.registry").MODELS
            layers.register_module(name, force=True, module=getattr(adapter, name))


class _AdapterLoader:
    """Answers an import with the adapter itself, so that each of its classes exists only once."""

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks for an ordinary empty module."""

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever is in sys.modules once the loader has finished.
        name, home = module.__name__, SERVED[module.__name__]
        sys.modules[name] = import_module(home)
        for path, submodule in list(sys.modules.items()):
            tail = path.removeprefix(home)
            if path.startswith(f"{home}.") and "._" not in tail:
                sys.modules[name + tail] = submodule


class _ReplacingLoader:
    """A real module's own loader, which also replaces the module's wrappers after running it."""

    def __init__(self, loader: Any, wrappers: Wrappers) -> None:
        self._loader, self._wrappers = loader, wrappers

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        replace_wrappers(module, self._wrappers)


class Finder:
    """Stands first in `sys.meta_path`, and passes on every name that is not in the table."""

    def __init__(self) -> None:
        self.packages: set[str] = set()
        self.replaced: set[str] = set()

    def serve(self, packages: Iterable[str], replaced: Iterable[str] = ()) -> None:
        """Answer for these packages from now on; for the replaced ones, even if they are real."""
        self.packages.update(packages)
        self.replaced.update(replaced)
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if package_of(name) not in self.packages:
            return None
        if name in SERVED and self.serves(name):
            return ModuleSpec(name, _AdapterLoader(), origin=SERVED[name])  # type: ignore[arg-type]
        if name in WRAPPERS and not self.uses_real(WRAPPERS[name].compiled):
            spec = self.installed(name)
            if spec is not None:
                spec.loader = _ReplacingLoader(spec.loader, WRAPPERS[name])  # type: ignore[assignment]
            return spec
        return None

    def serves(self, name: str) -> bool:
        """Whether importing this name of the table would give our adapter."""
        parent = name.rpartition(".")[0]
        if parent in SERVED:  # We add nothing to a real package, whose parts belong together.
            return is_ours(parent) if parent in sys.modules else self.serves(parent)
        return name in SUPERSEDED or not self.uses_real(name)

    def uses_real(self, name: str) -> bool:
        """Whether a real module of this name is installed, and is not to be replaced."""
        return not is_replaced(name, self.replaced) and self.installed(name) is not None

    def installed(self, name: str) -> ModuleSpec | None:
        """What an import would find without us. A bare folder of that name does not count."""
        spec = self._search(name)
        return None if spec is None or spec.loader is None else spec

    def _search(self, name: str) -> ModuleSpec | None:
        """Ask the other finders. Unlike `importlib.util.find_spec`, this imports no parent."""
        parent, _, child = name.rpartition(".")
        if parent and parent not in sys.modules:
            path = getattr(self._search(parent), "submodule_search_locations", None)
            return PathFinder.find_spec(child, list(path or []))
        path = getattr(sys.modules[parent], "__path__", []) if parent else None
        for finder in sys.meta_path:
            # Old packages, such as copies of six, add finders of a protocol that Python dropped.
            if finder is not self and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path)
                if spec is not None:
                    return spec
        return None


# A process has one finder. If start-up has made it, the package takes that one over.
FINDER: Finder = getattr(sys.modules.get("_voxops_startup.finder"), "FINDER", None) or Finder()
