"""Write the directory of a new backend, which builds as it is."""

import argparse
import re
from pathlib import Path

import voxops
from voxops._tools.cli import UsageError

_TEMPLATE = Path(__file__).parents[1] / "backend_template"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", metavar="NAME", help="the name of its torch device, such as npu")
    parser.add_argument("directory", type=Path, metavar="DIR", help="new or empty")


def run(arguments: argparse.Namespace) -> int:
    name, directory = arguments.name, arguments.directory
    if not re.fullmatch(r"[a-z](_?[a-z0-9])*", name):
        raise UsageError(f"NAME must be lower-case letters, digits and underscores, got {name!r}")
    if name in voxops.backends():
        raise UsageError(f"there is already a backend named {name}")
    try:
        if directory.exists() and any(directory.iterdir()):
            raise UsageError(f"{directory} is not empty")
        for source in sorted(_TEMPLATE.rglob("*")):
            if source.is_file() and "__pycache__" not in source.parts:
                target = directory / str(source.relative_to(_TEMPLATE)).replace("BACKEND", name)
                target.parent.mkdir(parents=True, exist_ok=True)
                text = source.read_text(encoding="utf-8")
                target.write_text(text.replace("BACKEND", name), encoding="utf-8")
                print(target)
    except OSError as error:
        raise UsageError(f"cannot write to {directory}: {error.strerror}") from error
    print(f"\nNext: read {directory / 'README.md'}")
    return 0
