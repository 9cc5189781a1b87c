"""Which backends exist, and loading those that wait to be asked."""

import functools
import os
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from voxops._runtime.native import extension
from voxops._runtime.tbb import load_tbb


@dataclass(frozen=True)
class Backend:
    """A backend as it is now."""

    name: str
    state: str
    """'loaded', 'on_request', 'not_built' or 'failed'."""
    reason: str
    """Why it is not loaded, and what to do about it. Empty if it is."""
    path: str
    """Of its module. Empty if it was not built."""
    impls: tuple[str, ...]
    """The kernels that it registered."""

    @property
    def loaded(self) -> bool:
        return self.state == "loaded"


def _describe(backend: extension.Backend) -> Backend:
    impls = tuple(sorted(backend.impls))
    return Backend(backend.name, backend.state.name, backend.reason, backend.path, impls)


def backends() -> dict[str, Backend]:
    """Every known backend by name, those that are absent included."""
    return {backend.name: _describe(backend) for backend in extension.backends()}


def load_backend(name_or_path: str | os.PathLike[str]) -> Backend:
    """Load a backend by name, or from the path of its module. Loading twice does nothing."""
    target = name_or_path if isinstance(name_or_path, str) else Path(name_or_path).absolute()
    backend = _describe(extension.load_backend(str(target)))
    _run_python_setup(backend.path)
    return backend


@functools.cache
def _run_python_setup(module_path: str) -> None:
    """What only Python can do, such as adding `torch.<name>`, is a script beside the module."""
    script = Path(module_path).with_suffix(".py")
    if script.exists():
        runpy.run_path(str(script))


def load_installed_backends() -> None:
    """Set up the bundled backends and load those of other packages. A failure stops no other."""
    load_tbb()
    wanted: dict[str, Callable[[], Any]] = {
        name: functools.partial(str, name) for name, backend in backends().items() if backend.loaded
    }
    wanted |= {entry.name: entry.load for entry in entry_points(group="voxops.backends")}
    for name, locate in wanted.items():
        try:
            load_backend(locate())
        except Exception as error:
            extension.record_failure(name, f"{type(error).__name__}: {error}")
