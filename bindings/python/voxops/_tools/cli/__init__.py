"""One module per command, each with add_arguments(parser) and run(arguments)."""

import argparse
import importlib
from collections.abc import Sequence
from types import ModuleType

import torch

import voxops


class UsageError(Exception):
    """Something that the user can mend. It is printed without a traceback."""


def add_load_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--load",
        action="append",
        default=[],
        metavar="BACKEND",
        help="a name or a path, loaded in place of the backend named after the device; repeatable",
    )


def open_device(name: str, backends: Sequence[str] = ()) -> torch.device:
    """The named device, after loading `backends`, or else the backend named after it."""
    kind, known = name.partition(":")[0], voxops.backends()
    try:
        for backend in backends or {kind} & known.keys():
            # Whether a module from elsewhere serves any device is known only once it is loaded.
            found = known.get(backend) or voxops.load_backend(backend)
            voxops.load_backend(backend, kind if found.any_device else None)
        return torch.empty(0, device=name).device
    except (RuntimeError, ValueError, AssertionError, ImportError) as error:
        raise UsageError(f"cannot use --device {name}: {str(error).splitlines()[0]}") from error


def import_extra(module: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise UsageError(f"this needs {package}: pip install {package}") from error
