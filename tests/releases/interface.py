"""Describes the interface of the installed voxops as lines of text, one for each name."""

import argparse
import contextlib
import enum
import inspect
import re
from pathlib import Path
from unittest import mock

import torch

import voxops.minkowski
import voxops.mmcv
import voxops.spconv
from voxops.__main__ import main

PUBLIC_MODULES = voxops, voxops.mmcv, voxops.minkowski, voxops.spconv
INCLUDE = Path(voxops.__file__).with_name("include")


def is_ours(value):
    return (getattr(value, "__module__", None) or "").partition(".")[0] == "voxops"


def parameters_of(function):
    """The signature without annotations, whose spelling depends on the Python release."""
    if inspect.isbuiltin(function):  # pybind11 puts the signature into the docstring.
        names = re.findall(r"[(,] ?(\w+): ", function.__doc__.partition("\n")[0])
        return f"({', '.join(names)})"

    def plain(parameter):
        default = parameter.default
        if isinstance(default, enum.Enum):
            default = default.name
        return parameter.replace(annotation=parameter.empty, default=default)

    parameters = inspect.signature(function).parameters.values()
    if inspect.isclass(function) and not is_ours(function.__init__):
        # Later releases of torch add keywords to the constructors that we inherit.
        parameters = [p for p in parameters if p.kind != p.KEYWORD_ONLY]
    return str(inspect.Signature([plain(parameter) for parameter in parameters]))


def is_public_member(name, member):
    """Operators such as `__add__` count. A constructor is described with its class."""
    is_operator = name.startswith("__") and inspect.isfunction(member)
    return not name.startswith("_") or (is_operator and name not in ("__init__", "__new__"))


def members_of(kind):
    if issubclass(kind, enum.Enum):
        return [f"{name} = {member.value!r}" for name, member in kind.__members__.items()]
    members = {
        name: getattr(kind, name)
        for base in filter(is_ours, kind.__mro__)
        for name, member in vars(base).items()
        if is_public_member(name, member) and (is_ours(member) or not name.startswith("_"))
    }
    return [
        name + (parameters_of(member) if inspect.isroutine(member) else "")
        for name, member in sorted(members.items())
    ]


def describe(path, value, seen):
    """`seen` holds the first path of each value, to which its aliases point."""
    if not (inspect.ismodule(value) or callable(value)):
        yield path
    elif seen.setdefault(value, path) != path:
        yield f"{path} is {seen[value]}"
    elif inspect.ismodule(value):
        public = [name for name in vars(value) if not name.startswith("_")]
        for name in sorted(getattr(value, "__all__", public)):
            yield from describe(f"{path}.{name}", getattr(value, name), seen)
    elif inspect.isclass(value):
        yield path + ("" if issubclass(value, enum.Enum) else parameters_of(value))
        yield from (f"{path}.{member}" for member in members_of(value))
    else:
        yield path + parameters_of(value)


def python_names():
    seen = {}
    return [line for module in PUBLIC_MODULES for line in describe(module.__name__, module, seen)]


def operator_schemas():
    schemas = map(str, torch._C._jit_get_all_schemas())
    return sorted(schema for schema in schemas if re.match("voxops::[^_]", schema))


def command_line():
    """Each argument of each command: its flag or its position, and how many values it takes."""
    parsers = []

    def intercept(parser, _arguments):
        parsers.append(parser)
        raise SystemExit

    patch = mock.patch.object(argparse.ArgumentParser, "parse_args", intercept)
    with patch, contextlib.suppress(SystemExit):
        main([])
    lines = []
    for name, parser in parsers[0]._subparsers._group_actions[0].choices.items():
        positionals = [action for action in parser._actions if not action.option_strings]
        for action in parser._actions:
            flags = action.option_strings or [f"argument {1 + positionals.index(action)}"]
            values = {0: "no value", "?": "an optional value", None: "a value"}[action.nargs]
            lines += [f"{name} {flag}: {values}" for flag in flags]
    return lines


def headers():
    return sorted(str(path.relative_to(INCLUDE)) for path in INCLUDE.rglob("*.h"))


def impls():
    """Each `_impl`, and whether a backend must implement it."""
    has_default = voxops._C.impl_has_default()
    return [f"{name}: {'optional' if has_default[name] else 'required'}" for name in has_default]


PARTS = {
    "python.txt": python_names,
    "schemas.txt": operator_schemas,
    "commands.txt": command_line,
    "headers.txt": headers,
    "impls.txt": impls,
}
RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/SHA256SUMS"))


def unreleased():
    """The lines that describe the installed voxops and stand in no record."""
    lines = []
    for file, describe_part in PARTS.items():
        recorded = {line for path in RELEASES for line in (path / file).read_text().splitlines()}
        lines += [line for line in describe_part() if line not in recorded]
    return lines


if __name__ == "__main__":
    for line in unreleased():
        print(line)
