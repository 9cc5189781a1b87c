"""Undo `enable`."""

import argparse

from voxops._hooks import startup_file
from voxops._tools.cli import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> int:
    path = startup_file.location()
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(f"cannot remove {path}: {error.strerror}") from error
    print("Disabled.")
    return 0
