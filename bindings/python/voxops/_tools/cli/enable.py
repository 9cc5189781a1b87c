"""Serve spconv, mmcv's operators and the like to every program of this Python environment."""

import argparse

from voxops._hooks import startup_file
from voxops._hooks.finder import PACKAGES
from voxops._tools.cli import UsageError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--replace",
        action="append",
        default=[],
        choices=sorted(PACKAGES),
        metavar="PACKAGE",
        help="serve this top-level name even if the real package is installed; repeatable",
    )


def run(arguments: argparse.Namespace) -> int:
    path = startup_file.location()
    try:
        path.write_text(startup_file.text(set(arguments.replace)))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    print(f"Enabled by {path}. `python -m voxops info` shows what is served.")
    return 0
