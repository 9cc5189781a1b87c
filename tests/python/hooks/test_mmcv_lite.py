"""The hook under a stand-in for mmcv-lite. tests/frameworks runs it under the real one."""

import importlib
import sys
from unittest import mock

import pytest

import voxops
import voxops.mmcv
from hooked import scratch_imports, write_modules
from voxops._hooks.table import WRAPPERS

FILES = {name: WRAPPERS[name].names for name in WRAPPERS if name.startswith("mmcv.ops.")}
NAMES = [name for names in FILES.values() for name in names]


@pytest.fixture(autouse=True)
def registry(tmp_path, monkeypatch):
    """Writes the stand-in, whose files each demand a name of the extension, as mmcv's do."""
    sources = {"mmcv/__init__": "", "mmcv/ops/__init__": ""}
    for file, names in FILES.items():
        text = f"from mmcv._ext import roi_align_forward\n{' = '.join(names)} = 'theirs'"
        sources[file.replace(".", "/")] = text
        sources["mmcv/ops/__init__"] += f"from {file} import {', '.join(names)}\n"
    write_modules(tmp_path, sources)
    mmengine = mock.Mock()
    monkeypatch.setitem(sys.modules, "mmengine.registry", mmengine)
    with scratch_imports(tmp_path):
        yield mmengine.MODELS


@pytest.mark.parametrize("install", [voxops.install, voxops.mmcv.install])
def test_its_operators_are_ours(install, registry):
    install()
    ops = importlib.import_module("mmcv.ops")
    assert [name for name in NAMES if getattr(ops, name) is not getattr(voxops.mmcv, name)] == []
    registry.register_module.assert_any_call("SubMConv3d", force=True, module=ops.SubMConv3d)


def test_the_table_misses_no_operator_of_ours():
    extension = importlib.import_module("voxops._hooks.mmcv.extension")
    assert set(voxops.mmcv.__all__) - {*NAMES, *extension.__all__} == {"install"}


def test_an_operator_that_we_lack():
    voxops.install()
    extension = importlib.import_module("mmcv._ext")
    with pytest.raises(NotImplementedError, match=r"roi_align_forward.*a compiled mmcv"):
        extension.roi_align_forward()
    assert voxops.__version__ in extension.get_compiler_version()


@pytest.mark.parametrize("replace", [False, True])
def test_a_compiled_mmcv_wins_unless_it_is_replaced(tmp_path, replace):
    write_modules(tmp_path, {"mmcv/_ext": "roi_align_forward = None"})
    voxops.install(replace=replace)
    assert importlib.import_module("mmcv.ops").nms == (voxops.mmcv.nms if replace else "theirs")
