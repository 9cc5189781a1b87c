"""Prints the public interface, a line for each name. stored/interface.txt is the released one."""

import enum
import inspect
import re

import torch

import voxops.minkowski
import voxops.mmcv


def is_ours(value):
    return getattr(value, "__module__", "").partition(".")[0] == "voxops"


def parameters_of(function):
    """The signature without annotations, whose spelling depends on the Python release."""

    def plain(parameter):
        default = parameter.default
        if isinstance(default, enum.Enum):
            default = default.name
        return parameter.replace(annotation=parameter.empty, default=default)

    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # pybind11 gives none.
        return ""
    return str(inspect.Signature([plain(parameter) for parameter in parameters]))


def members_of(kind):
    if issubclass(kind, enum.Enum):
        return [f"{name} = {member.value!r}" for name, member in kind.__members__.items()]
    names = {name for base in filter(is_ours, kind.__mro__) for name in vars(base)}
    members = {name: getattr(kind, name) for name in sorted(names) if not name.startswith("_")}
    return [
        name + (parameters_of(member) if inspect.isroutine(member) else "")
        for name, member in members.items()
    ]


def describe(path, value, seen):
    """`seen` holds the first path of each value, to which its aliases point."""
    if not (inspect.ismodule(value) or callable(value)):
        yield path
    elif seen.setdefault(value, path) != path:
        yield f"{path} = {seen[value]}"
    elif inspect.ismodule(value):
        public = [name for name in vars(value) if not name.startswith("_")]
        for name in sorted(getattr(value, "__all__", public)):
            yield from describe(f"{path}.{name}", getattr(value, name), seen)
    elif inspect.isclass(value):
        yield path + ("" if issubclass(value, enum.Enum) else parameters_of(value))
        yield from (f"{path}.{member}" for member in members_of(value))
    else:
        yield path + parameters_of(value)


def current_interface():
    seen = {}
    for module in (voxops, voxops.mmcv, voxops.minkowski):
        yield from describe(module.__name__, module, seen)
    schemas = map(str, torch._C._jit_get_all_schemas())
    yield from sorted(schema for schema in schemas if re.match("voxops::[^_]", schema))


if __name__ == "__main__":
    print(*current_interface(), sep="\n")
