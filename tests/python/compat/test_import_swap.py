"""install(), for code whose imports cannot be changed. Calls that succeed run in a new process."""

import sys

import pytest

import voxops.minkowski as ME
import voxops.mmcv
from workloads import run_python


def test_importing_voxops_installs_nothing():
    assert not {"MinkowskiEngine", "MinkowskiOps", "mmcv"} & set(sys.modules)


def test_submodule_paths_give_the_same_classes():
    import voxops.minkowski.MinkowskiOps as me
    from voxops.minkowski.MinkowskiConvolution import MinkowskiConvolution
    from voxops.minkowski.MinkowskiSparseTensor import SparseTensor

    assert (me.cat, SparseTensor) == (ME.cat, ME.MinkowskiSparseTensor.SparseTensor)
    assert MinkowskiConvolution is ME.MinkowskiConvolution


def test_minkowski_engine():
    code = """
import importlib.util, voxops.minkowski as ours
ours.install()
ours.install()
import MinkowskiEngine as ME
import MinkowskiEngine.MinkowskiFunctional as MEF
import MinkowskiEngine.MinkowskiOps as me
import MinkowskiEngine.utils.quantization
from MinkowskiEngine import MinkowskiSyncBatchNorm, SparseTensor
from MinkowskiEngine.MinkowskiPooling import MinkowskiAvgPooling
from MinkowskiEngine.modules.resnet_block import BasicBlock, Bottleneck
from MinkowskiEngine.utils import kaiming_normal_
from MinkowskiOps import to_sparse
print(ME is ours, me.SparseTensor is SparseTensor, MEF.relu is ours.MinkowskiFunctional.relu)
print(BasicBlock is ours.modules.resnet_block.BasicBlock, to_sparse is ours.to_sparse)
print(importlib.util.find_spec("MinkowskiEngine") is not None)
"""
    assert run_python(code).split() == ["True"] * 6


def test_it_does_not_replace_one_that_is_in_use(monkeypatch):
    monkeypatch.setitem(sys.modules, "MinkowskiEngine", sys)
    with pytest.raises(RuntimeError, match="imported already"):
        ME.install()


def test_mmcv(tmp_path):
    files = {
        "__init__": "",
        "_ext": "nms = hard_voxelize_forward = masked_im2col_forward = 'theirs'",
        "ops/__init__": "from .voxelize import *\nnms = 'theirs'",
        "ops/voxelize": "from .. import _ext as ext_module\nVoxelization = 'theirs'",
        "ops/scatter_points": "DynamicScatter = 'theirs'",
        "ops/masked_conv": "MaskedConv2d = 'theirs'",
    }
    (tmp_path / "mmcv/ops").mkdir(parents=True)
    for name, text in files.items():
        (tmp_path / f"mmcv/{name}.py").write_text(text)
    code = """
import sys, voxops.mmcv as ours
sys.path.insert(0, sys.argv[1])
from mmcv import _ext, ops
print(ops.Voxelization)
ours.install()
print(ops.nms, _ext.nms, ops.Voxelization is ops.voxelize.Voxelization is ours.Voxelization)
print(ops.masked_conv.MaskedConv2d is ours.MaskedConv2d)
print(ops.dynamic_scatter is ours.dynamic_scatter)
print(ops.voxelize.ext_module.hard_voxelize_forward is ours.hard_voxelize_forward)
"""
    assert run_python(code, tmp_path).split() == ["theirs"] * 3 + ["True"] * 4


def test_without_mmcv(monkeypatch):
    monkeypatch.setitem(sys.modules, "mmcv", None)
    with pytest.raises(ImportError, match="import the names from voxops"):
        voxops.mmcv.install()
