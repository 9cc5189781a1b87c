"""Which backends exist, and loading those that wait to be asked."""

import os
from dataclasses import dataclass
from pathlib import Path

from voxops._native import extension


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
    return _describe(extension.load_backend(str(target)))
