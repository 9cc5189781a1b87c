"""voxops.install(): what is served, what wins, and what happens when it comes late."""

import importlib
import importlib.util
import inspect
import sys

import numpy as np
import pytest

import voxops
import voxops.spconv
from hooked import scratch_imports, write_modules
from voxops._hooks import rotate_iou, table
from voxops._hooks.finder import FINDER
from voxops._hooks.lacking import lacking

REAL_SPCONV = {"spconv/__init__": "REAL = True", "spconv/pytorch": "REAL = True"}


@pytest.fixture(autouse=True)
def _scratch_imports(tmp_path):
    with scratch_imports(tmp_path):
        yield


@pytest.fixture
def wrapped(tmp_path, monkeypatch):
    """A real module `mmdet3d.wrapper`, one of whose functions wraps `mmdet3d.compiled`."""
    wrappers = table.Wrappers("mmdet3d.compiled", "voxops", "nms")
    monkeypatch.setitem(table.WRAPPERS, "mmdet3d.wrapper", wrappers)
    write_modules(
        tmp_path,
        {"mmdet3d/__init__": "", "mmdet3d/wrapper": "nms = other = 'theirs'"},
    )


@pytest.mark.parametrize("name", table.SERVED)
def test_every_name_gives_its_adapter(tmp_path, name):
    """A framework's own packages are the folders above its compiled module."""
    parts = name.split(".")
    parents = [parts[:depth] for depth in range(1, len(parts))]
    folders = ["/".join(parent) for parent in parents if ".".join(parent) not in table.SERVED]
    write_modules(tmp_path, {f"{folder}/__init__": "" for folder in folders})
    voxops.install(replace=True)
    assert importlib.util.find_spec(name) is not None
    assert importlib.import_module(name) is importlib.import_module(table.SERVED[name])
    assert importlib.util.find_spec(name) is not None


@pytest.mark.parametrize("module", table.WRAPPERS)
def test_every_wrapper_exists(module):
    wrappers = table.WRAPPERS[module]
    assert set(wrappers.names) <= vars(importlib.import_module(wrappers.adapter)).keys()


def test_spconv_as_frameworks_import_it():
    voxops.install()
    import cumm.tensorview as tv
    from spconv.pytorch.conv import SparseConvolution
    from spconv.utils import Point2VoxelCPU3d

    import spconv

    assert spconv.__version__ == "2.3.8"
    assert spconv.constants is voxops.spconv.constants
    assert issubclass(voxops.spconv.SubMConv3d, SparseConvolution)
    with pytest.raises(ImportError):  # OpenPCDet would take it for spconv 1.
        from spconv.utils import VoxelGeneratorV2  # noqa: F401
    generator = Point2VoxelCPU3d([1, 1, 1], [0, 0, 0, 4, 4, 4], 3, 5, 2)
    _, cells, _ = generator.point_to_voxel(tv.from_numpy(np.array([[0.5, 1.5, 2.5]], "f")))
    assert cells.numpy().tolist() == [[2, 1, 0]]


def test_a_real_package_wins_and_gains_nothing(tmp_path):
    write_modules(tmp_path, REAL_SPCONV)
    voxops.install()
    assert importlib.import_module("spconv.pytorch").REAL
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("spconv.utils")


def test_a_finder_of_the_old_protocol_is_passed_over():
    sys.meta_path.append(object())
    voxops.install()
    assert importlib.import_module("spconv.pytorch") is voxops.spconv


def test_a_bare_folder_is_no_real_package(tmp_path):
    (tmp_path / "spconv").mkdir()
    voxops.install()
    assert importlib.import_module("spconv.pytorch") is voxops.spconv


@pytest.mark.parametrize(
    ("replace", "ours"), [(True, True), (["spconv"], True), ("spconv", True), (["cumm"], False)]
)
def test_replacing(tmp_path, replace, ours):
    write_modules(tmp_path, REAL_SPCONV)
    voxops.install(replace=replace)
    assert (importlib.import_module("spconv.pytorch") is voxops.spconv) == ours


def test_an_unknown_package_cannot_be_replaced():
    with pytest.raises(ValueError, match=r"replace must name packages among .*, got 'torch'"):
        voxops.install(replace=["torch"])


def test_the_kitti_metric_is_served_in_spite_of_its_file(tmp_path):
    name = "mmdet3d.evaluation.functional.kitti_utils.rotate_iou"
    write_modules(tmp_path, {name.replace(".", "/"): "raise RuntimeError('no CUDA')"})
    voxops.install()
    assert importlib.import_module(name) is rotate_iou


def test_a_second_call_does_nothing(tmp_path):
    write_modules(tmp_path, {**REAL_SPCONV, "mmdet3d/models": ""})
    voxops.install(replace=["spconv"])
    importlib.import_module("mmdet3d.models")
    finders = list(sys.meta_path)
    voxops.install()
    assert importlib.import_module("spconv.pytorch") is voxops.spconv
    voxops.install(replace=["spconv"])
    assert sys.meta_path == finders


def test_it_is_too_late_to_replace_what_is_imported(tmp_path):
    write_modules(tmp_path, REAL_SPCONV)
    importlib.import_module("spconv")
    with pytest.raises(RuntimeError, match="spconv is imported already, so it is too late"):
        voxops.install(replace=True)
    assert FINDER not in sys.meta_path
    voxops.install()  # The real one would have won anyway.


@pytest.mark.usefixtures("wrapped")
@pytest.mark.parametrize("name", ["mmdet3d.models", "mmdet3d.wrapper"])
def test_it_warns_of_a_module_that_has_looked_already(tmp_path, name):
    write_modules(tmp_path, {"mmdet3d/models": ""})
    importlib.import_module(name)
    with pytest.warns(RuntimeWarning, match=f"too late for {name}"):
        voxops.install()


@pytest.mark.usefixtures("wrapped")
@pytest.mark.parametrize(
    ("built", "replace", "ours"), [(False, False, True), (True, False, False), (True, True, True)]
)
def test_wrappers_follow_their_compiled_module(tmp_path, built, replace, ours):
    write_modules(tmp_path, {"mmdet3d/compiled": ""} if built else {})
    voxops.install(replace=replace)
    wrapper = importlib.import_module("mmdet3d.wrapper")
    assert wrapper.nms == (voxops.nms if ours else "theirs")
    assert wrapper.other == "theirs"
    assert "theirs" in inspect.getsource(wrapper)


def test_a_lacking_name_raises_only_when_it_is_called():
    stand_in = lacking("library", "its own build")

    class Layer(stand_in("Base")):
        pass

    assert stand_in("Base") is stand_in("Base")
    for call, name in ((stand_in("function"), "function"), (Layer, "Base")):
        with pytest.raises(NotImplementedError, match=f"library.{name}. It comes with its own"):
            call(1, keyword=2)
    with pytest.raises(AttributeError):
        stand_in("__wrapped__")
