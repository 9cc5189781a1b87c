"""The command line: python -m voxops."""

import argparse
import sys
from collections.abc import Sequence

from voxops._tools.cli import UsageError, conformance, demo, disable, enable, info, new_backend


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m voxops")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (info, enable, disable, demo, conformance, new_backend):
        name = command.__name__.rpartition(".")[2].replace("_", "-")
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(argv)
    try:
        return int(arguments.run(arguments))
    except UsageError as error:
        print(f"voxops: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
