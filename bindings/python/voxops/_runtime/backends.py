"""Which backends exist, and loading those that wait to be asked."""

import functools
import os
import runpy
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import torch

from voxops._runtime.native import extension
from voxops._runtime.tbb import load_tbb


@dataclass(frozen=True)
class Backend:
    """Describes a backend, as it was when `backends` or `load_backend` was called.

    Attributes:
        name: Its name, such as "cpu" or "cuda".
        state: "loaded", "on_request", "not_built" or "failed".
        reason: Why it is not loaded, and what to do about it. It is empty if it is loaded.
        path: The file of its module. It is empty if it was not built.
        impls: The names of the kernels that it registered.
        slots: Each (device, impl) for which a call would now run its kernel.
        any_device: Whether it serves any device that `load_backend` names, as the portable backend
            does.

    Examples:
        >>> cpu = voxops.backends()["cpu"]
        >>> cpu.state, "unique_rows_impl" in cpu.impls
        ('loaded', True)
    """

    name: str
    state: str
    reason: str
    path: str
    impls: tuple[str, ...]
    slots: tuple[tuple[str, str], ...] = ()
    any_device: bool = False

    @property
    def loaded(self) -> bool:
        """Whether its state is "loaded"."""
        return self.state == "loaded"


def _describe(backend: extension.Backend) -> Backend:
    return Backend(
        name=backend.name,
        state=backend.state.name,
        reason=backend.reason,
        path=backend.path,
        impls=tuple(sorted(backend.impls)),
        slots=tuple(sorted(extension.slots_filled_by(backend.name))),
        any_device=extension.serves_any_device(backend.name),
    )


def backends() -> dict[str, Backend]:
    """List every known backend, including those that are absent.

    Returns:
        A `Backend` for each name. The `reason` of one that is not loaded says what to do about it.

    Waits for the device:
        No.

    Examples:
        >>> voxops.backends()["cpu"].loaded
        True
    """
    return {backend.name: _describe(backend) for backend in extension.backends()}


def is_loaded(name: str) -> bool:
    backend = backends().get(name)
    return backend is not None and backend.loaded


def can_use_cuda() -> bool:
    """Whether the CUDA backend is loaded and torch sees a GPU."""
    return is_loaded("cuda") and torch.cuda.is_available()


def load_backend(
    name_or_path: str | os.PathLike[str], device: torch.device | str | None = None
) -> Backend:
    """Load a backend that does not load by itself. Loading one twice does nothing.

    Args:
        name_or_path: A name that `backends` lists, or the path of a backend's module.
        device: For a backend that serves any device, such as "portable": the kind of device that it
            is to serve, such as "xpu". A kernel of the device's own backend takes precedence,
            whichever of the two is loaded first.

    Returns:
        The backend as it now is.

    Waits for the device:
        No.

    Examples:
        >>> voxops.load_backend("cpu").state
        'loaded'
    """
    target = str(name_or_path if isinstance(name_or_path, str) else Path(name_or_path).absolute())
    if device is None:
        backend = extension.load_backend(target)
    else:
        backend = extension.load_backend_for(target, _started(device))
    _run_python_setup(backend.path)
    return _describe(backend)


def _started(device: torch.device | str) -> torch.device:
    """`device`, which torch knows only once its runtime is loaded, if voxops brings that."""
    if not isinstance(device, (torch.device, str)):
        raise TypeError(f"device must be a torch.device or its name, got {device!r}")
    runtime = f"{str(device).partition(':')[0]}_runtime"
    if runtime in backends():
        load_backend(runtime)
    try:
        return torch.device(device)
    except RuntimeError as error:
        raise ValueError(
            f"device must be one that torch knows, got {device!r}. Import its torch plug-in first."
        ) from error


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
