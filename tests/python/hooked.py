"""Trying the import hook inside the test process, and leaving no trace of it."""

import contextlib
import importlib
import sys
from unittest import mock

from voxops._hooks.finder import FINDER, PACKAGES, package_of


def write_modules(folder, sources):
    """`sources` maps a file's path, without its suffix, to its text."""
    for name, text in sources.items():
        path = folder / f"{name}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    importlib.invalidate_caches()


def _take_served_modules():
    names = [name for name in sys.modules if package_of(name) in PACKAGES]
    return {name: sys.modules.pop(name) for name in names}


@contextlib.contextmanager
def scratch_imports(folder):
    """The hook starts switched off, `folder` is searched first, and all is undone afterwards."""
    earlier = _take_served_modules()
    finders = [finder for finder in sys.meta_path if finder is not FINDER]
    try:
        with (
            mock.patch.multiple(FINDER, packages=set(), replaced=set()),
            mock.patch.multiple(sys, meta_path=finders, path=[str(folder), *sys.path]),
        ):
            yield
    finally:
        _take_served_modules()
        sys.modules.update(earlier)
