"""record.py DIRECTORY: write the record of the installed voxops. It never changes a sealed one."""

import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import torch

import voxops


def picklable(module):
    """The classes that a module holds, with their public methods, and its public functions."""
    for name, value in vars(module).items():
        if inspect.isclass(value) and value.__module__ != "voxops._C":
            yield value
            methods = inspect.getmembers(value, inspect.isfunction)
            yield from (method for name, method in methods if not name.startswith("_"))
        elif inspect.isroutine(value) and "._" not in f"{module.__name__}.{name}":
            yield value


def names_of_loaded_modules():
    modules = [m for path, m in sys.modules.items() if path.partition(".")[0] == "voxops"]
    return {
        f"{value.__module__} {value.__name__ if inspect.isbuiltin(value) else value.__qualname__}"
        for module in modules
        for value in picklable(module)
        if value.__module__.partition(".")[0] == "voxops"
    }


def pickled_names():
    """The module and the name that pickle stores for everything that it can reach.

    A class is named after the package that exported it first, or else after its own file. So
    the names are listed before any adapter is imported, and again afterwards.
    """
    names = names_of_loaded_modules()
    for module in pkgutil.walk_packages(voxops.__path__, "voxops."):
        importlib.import_module(module.name)
    return sorted(names | names_of_loaded_modules())


def impl_signatures(include, headers, recorded):
    """C++ that compiles only while every header exists and every `_impl` has its type. It leaves
    out the `_impl`s that the C++ text `recorded` already checks."""
    text = "".join((include / header).read_text() for header in headers)
    aliases = dict(re.findall(r"using (TablePlanner|HardVoxelizeForward) =\s(.*?);", text, re.S))
    lines = ["// The installed headers, and the type of each new `_impl`.", ""]
    lines += [*(f"#include <{header}>" for header in headers), "", "namespace voxops {", ""]
    for kind, name in re.findall(r"^VOXOPS_API extern ([^;]*?)\s+(\w+_impl);", text, re.M):
        if f"decltype({name})" in recorded:
            continue
        for alias, meaning in aliases.items():
            kind = kind.replace(alias, meaning)
        lines.append(f"static_assert(std::is_same_v<decltype({name}), {' '.join(kind.split())}>);")
    return [*lines, "", "}  // namespace voxops"]


def record(directory):
    if (directory / "SHA256SUMS").exists():
        sys.exit(f"{directory} is sealed")
    earlier = [sums.parent / "impls.cpp" for sums in Path(__file__).parent.glob("*/SHA256SUMS")]
    recorded = "".join(path.read_text() for path in earlier)
    parts = {"pickled_names.txt": pickled_names()}

    # These import the adapters, so they must come after pickled_names().
    import interface
    from stored_objects import stored_objects
    from stored_programs import store_programs

    parts |= {file: describe() for file, describe in interface.PARTS.items()}
    parts["impls.cpp"] = impl_signatures(interface.INCLUDE, interface.headers(), recorded)
    directory.mkdir(exist_ok=True)
    for file, lines in parts.items():
        (directory / file).write_text("\n".join(lines) + "\n")
    torch.save(stored_objects(), directory / "objects.pt")
    store_programs(directory)


if __name__ == "__main__":
    record(Path(sys.argv[1]))
