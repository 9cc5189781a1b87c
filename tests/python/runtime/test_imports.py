"""The package's private modules depend on each other in one direction."""

import ast
import graphlib
from pathlib import Path

import voxops

ROOT = Path(voxops.__file__).parent
MODULES = {
    ".".join(("voxops", *path.relative_to(ROOT).with_suffix("").parts)): path
    for path in ROOT.rglob("*.py")
    if path.name != "__init__.py" and "backend_template" not in path.parts
}


def imports_of(path):
    """The modules that it imports anywhere, inside functions and for type checkers too."""
    names = set()
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            names |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
    return names & MODULES.keys()


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: imports_of(path) for name, path in MODULES.items()}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    sparse = [f"voxops._sparse.{name}" for name in ("dense", "tensor", "field")]
    assert [name for name in order if name in sparse] == sparse
