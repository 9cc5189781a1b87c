"""Gives what we export paths that stay valid when a private file moves, since pickles hold them."""

import re
import sys
from types import FunctionType

import torch


def publish_class(kind: type, package: str) -> None:
    """Gives a class a public `__module__` below the package.

    `inspect` looks for a class in the file of its `__module__`, so that cannot be the package.

    It becomes an alias of the defining module instead, which is named after the class.
    """
    words = re.sub("(?<=[a-z])(?=[A-Z])", "_", kind.__name__).lower()
    sys.modules[f"{package}.{words}"] = sys.modules[kind.__module__]
    first_line = vars(kind).get("__firstlineno__")
    kind.__module__ = f"{package}.{words}"
    if first_line is not None:  # From Python 3.13 on, setting the module deletes it.
        kind.__firstlineno__ = first_line  # type: ignore[attr-defined]
    # Release 0.1.0 stored this path, and `torch.load(weights_only=True)` knows classes by path.
    torch.serialization.add_safe_globals([(kind, f"{package}.{kind.__name__}")])


def publish(package: str) -> None:
    """Make a package the home of the classes and functions that it exports from private files."""
    for name in sys.modules[package].__all__:
        exported = getattr(sys.modules[package], name)
        if isinstance(exported, type) and "._" in exported.__module__:
            publish_class(exported, package)
        elif (
            isinstance(exported, FunctionType)
            and "._" in exported.__module__
            and exported.__name__ == name
        ):
            exported.__module__ = package
