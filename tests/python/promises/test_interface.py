"""A program written against any release keeps working, and nothing becomes public by accident."""

import ast
import hashlib
import pkgutil
from pathlib import Path

import pytest
import torch

import interface

each_release = pytest.mark.parametrize("release", interface.RELEASES, ids=lambda path: path.name)


def lines_of(path):
    return path.read_text().splitlines()


def parse_parameters(text):
    """The positional and the keyword-only parameters of "(a, b=1, *, c=2)", each with the text of
    its default or None, and which of *args and **kwargs it has."""
    parsed = ast.parse(f"def f{text}: ...").body[0].args
    positional = [*parsed.posonlyargs, *parsed.args]
    defaults = [None] * (len(positional) - len(parsed.defaults)) + parsed.defaults

    def paired(names, values):
        return [(n.arg, v and ast.unparse(v)) for n, v in zip(names, values, strict=True)]

    by_position_only = {parameter.arg for parameter in parsed.posonlyargs}
    variadic = {kind for kind in ("vararg", "kwarg") if getattr(parsed, kind)}
    keyword_only = paired(parsed.kwonlyargs, parsed.kw_defaults)
    return paired(positional, defaults), keyword_only, by_position_only, variadic


def accepts_the_calls_of(new, old):
    """Whether each call that suited the parameters `old` means the same under `new`."""
    old_positional, old_keywords, old_unnamed, old_variadic = parse_parameters(old)
    positional, keywords, unnamed, variadic = parse_parameters(new)
    before, after = dict(old_positional + old_keywords), dict(positional + keywords)
    old_order, order = ([name for name, _ in part] for part in (old_positional, positional))
    return (
        order[: len(old_order)] == old_order
        and (order == old_order or "vararg" not in old_variadic)
        and all(name in after and before[name] in (None, after[name]) for name in before)
        and all(name in before or after[name] is not None for name in after)
        and unnamed <= old_unnamed
        and variadic >= old_variadic
    )


@pytest.mark.parametrize(
    ("new", "accepted"),
    [
        ("(a, b=1, *, c=2)", True),
        ("(a=0, b=1, c=2, d=3, *, e=4)", True),
        ("(a, b=2, *, c=2)", False),
        ("(a, b, *, c=2)", False),
        ("(a, d=0, b=1, *, c=2)", False),
        ("(x, b=1, *, c=2)", False),
        ("(a, /, b=1, *, c=2)", False),
        ("(a, b=1)", False),
        ("(a, b=1, *, c=2, d)", False),
    ],
)
def test_the_rule_for_signatures(new, accepted):
    assert accepts_the_calls_of(new, "(a, b=1, *, c=2)") == accepted


@each_release
def test_the_record_is_unchanged(release):
    recorded = dict(line.split()[::-1] for line in lines_of(release / "SHA256SUMS"))
    files = [path for path in release.rglob("*") if path.is_file() and path.name != "SHA256SUMS"]
    assert recorded == {
        str(path.relative_to(release)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in files
    }


def resolve(path):
    return pkgutil.resolve_name(path.replace(".", ":", 1))


def still_holds(line):
    if " is " in line:
        alias, original = map(resolve, line.split(" is "))
        return alias is original
    if " = " in line:
        member, value = line.split(" = ")
        return repr(resolve(member).value) == value
    path, bracket, parameters = line.partition("(")
    value = resolve(path)
    return not bracket or accepts_the_calls_of(interface.parameters_of(value), bracket + parameters)


@each_release
def test_python_names_and_signatures(release):
    assert [line for line in lines_of(release / "python.txt") if not still_holds(line)] == []


@each_release
def test_operator_schemas(release):
    for old in map(torch._C.parse_schema, lines_of(release / "schemas.txt")):
        new = torch._C._get_schema(old.name, old.overload_name)
        assert new.is_backward_compatible_with(old), f"{old} became {new}"


@each_release
@pytest.mark.parametrize("file", ["commands.txt", "headers.txt"])
def test_flags_and_headers(release, file):
    assert set(lines_of(release / file)) <= set(interface.PARTS[file]())


@each_release
def test_no_impl_is_gone_and_no_other_is_required(release):
    before, now = (
        dict(line.split(": ") for line in lines)
        for lines in (lines_of(release / "impls.txt"), interface.impls())
    )
    assert before.keys() <= now.keys()
    assert all(before.get(name) == "required" for name in now if now[name] == "required")


def test_what_is_new_is_listed():
    listed = lines_of(Path(interface.__file__).with_name("unreleased.txt"))
    assert interface.unreleased() == listed, (
        "If this should be public: "
        "python tests/releases/interface.py > tests/releases/unreleased.txt"
    )
