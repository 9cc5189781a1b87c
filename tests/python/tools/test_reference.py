"""Every public name of the native interface has a whole docstring, whose example is true."""

import dataclasses
import doctest
import inspect
import re
from enum import Enum
from pathlib import Path

import pytest
import torch

import voxops
from hooked import scratch_imports

ROOT = Path(__file__).parents[3]
PUBLIC = {
    prefix + name: getattr(package, name)
    for prefix, package in [("", voxops), ("nn.", voxops.nn)]
    for name in package.__all__
    if callable(getattr(package, name))
}
SECTION = re.compile(r"^([A-Z][a-z ]+):\n((?:    .*\n|\n)+)", re.MULTILINE)

every_name = pytest.mark.parametrize("name", PUBLIC)


def sections_of(thing):
    """Those of its own docstring: a class may not make do with that of its base."""
    return dict(SECTION.findall(inspect.cleandoc(thing.__doc__ or "") + "\n"))


def entries_of(section):
    return re.findall(r"^    \**(\w+): \S", section, re.MULTILINE)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("voxops")


def arguments_of(function):
    """A constructor that is torch's has torch's docstring, and a private argument needs none."""
    if not is_ours(function):
        return []
    names = inspect.signature(function).parameters
    return [name for name in names if name not in ("self", "cls") and not name.startswith("_")]


def fields_of(thing):
    """Of a class that only holds values. Anything else has none."""
    if dataclasses.is_dataclass(thing):
        return [field.name for field in dataclasses.fields(thing)]
    if isinstance(thing, type) and issubclass(thing, Enum):
        return list(thing.__members__)
    return list(getattr(thing, "_fields", []))


def unmentioned(names, text):
    return [name for name in names if not re.search(rf"[`*]{name}\b|^ +{name}: ", text, re.M)]


@every_name
def test_the_docstring_has_every_part(name):
    thing = PUBLIC[name]
    sections = sections_of(thing)
    assert "Examples" in sections
    if fields := fields_of(thing):
        assert entries_of(sections.get("Attributes", "")) == fields
        return
    assert "Waits for the device" in sections
    function = thing.__init__ if isinstance(thing, type) else thing
    assert entries_of(sections.get("Args", "")) == arguments_of(function)
    if not isinstance(thing, type):
        assert "Returns" in sections or thing.__annotations__["return"] is None
    elif issubclass(thing, torch.nn.Module):
        assert unmentioned(arguments_of(thing.forward), sections["Call"]) == []
        assert "returns" in sections["Call"]


@every_name
def test_a_function_gives_the_shapes_of_its_tensors(name):
    thing = PUBLIC[name]
    function = thing.__init__ if isinstance(thing, type) and not fields_of(thing) else thing
    for entry in re.split(r"\n(?=    \S)", sections_of(thing).get("Args", "")):
        for argument in entries_of(entry):
            if function.__annotations__.get(argument) in (torch.Tensor, torch.Tensor | None):
                assert re.search(r"\[.+\]|shape|The same", entry, re.DOTALL), argument


@pytest.mark.parametrize("name", [name for name in PUBLIC if isinstance(PUBLIC[name], type)])
def test_every_method_names_its_arguments(name):
    for member_name, member in inspect.getmembers(PUBLIC[name]):
        function = member.fget if isinstance(member, property) else member
        is_public = not member_name.startswith("_") and member_name not in ("forward", "extra_repr")
        if is_public and inspect.isroutine(function) and is_ours(function):
            assert function.__doc__, member_name
            assert unmentioned(arguments_of(function), function.__doc__) == [], member_name


@every_name
def test_the_example_is_true(name, tmp_path):
    text, names = PUBLIC[name].__doc__, {"torch": torch, "voxops": voxops}
    test = doctest.DocTestParser().get_doctest(text, names, name, None, 0)
    assert any(example.want for example in test.examples), "it should show a result"
    assert not any(example.options.get(doctest.SKIP) for example in test.examples)
    with scratch_imports(tmp_path):  # The example of `install` switches the import hook on.
        assert doctest.DocTestRunner(verbose=False).run(test).failed == 0


def test_the_reference_lists_every_name_once_with_its_source():
    listed = [
        (name, (page.parent / source).read_text())
        for page in ROOT.glob("docs/reference/*.md")
        for name, source in re.findall(r"^\| \[`([\w.]+)`\]\((.+?\.py)\)", page.read_text(), re.M)
    ]
    assert sorted(name for name, _ in listed) == sorted(PUBLIC)
    for name, source in listed:
        assert re.search(rf"^(def|class) {name.removeprefix('nn.')}\b", source, re.MULTILINE), name
