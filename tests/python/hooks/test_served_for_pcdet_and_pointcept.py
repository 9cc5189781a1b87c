"""Small packages that import as OpenPCDet, Pointcept and torch_geometric do get the adapters."""

import sys
from importlib import import_module
from importlib.util import find_spec

import pytest

import voxops
from hooked import scratch_imports, write_modules
from voxops._hooks import torch_cluster, torch_geometric, torch_scatter
from voxops._hooks.pointcept import flash_attn, pointops

# Each folder of pcdet.ops, with its extension, one function of that, and the replaced wrappers.
PCDET_OPS = {
    "bev_pool": ("bev_pool_ext", "bev_pool_forward", []),
    "ingroup_inds": ("ingroup_inds_cuda", "forward", []),
    "iou3d_nms": ("iou3d_nms_cuda", "nms_gpu", []),
    "pointnet2.pointnet2_batch": (
        "pointnet2_batch_cuda",
        "gather_points_wrapper",
        ["gather_operation", "grouping_operation", "three_interpolate"],
    ),
    "pointnet2.pointnet2_stack": (
        "pointnet2_stack_cuda",
        "voxel_query_wrapper",
        ["grouping_operation", "three_interpolate"],
    ),
    "roiaware_pool3d": ("roiaware_pool3d_cuda", "points_in_boxes_gpu", ["RoIAwarePool3dFunction"]),
    "roipoint_pool3d": ("roipoint_pool3d_cuda", "forward", []),
}

TORCH_GEOMETRIC = {
    "torch_geometric/__init__": "from . import typing",
    "torch_geometric/typing": "import torch_scatter\nWITH_TORCH_SCATTER = True",
    "torch_geometric/nn/pool/__init__": "from .voxel_grid import voxel_grid",
    "torch_geometric/nn/pool/voxel_grid": "voxel_grid = 'its own'",
}

LITEPT_WITH_FLASH_ATTN = {
    "flash_attn": "",
    "pointcept/models/litept/litept_v1": "import flash_attn",
}


@pytest.fixture
def folder(tmp_path):
    with scratch_imports(tmp_path):
        voxops.install()
        yield tmp_path
    sys.modules.pop("flash_attn", None)  # It is no served name, so it would stay.


@pytest.mark.parametrize("name", PCDET_OPS)
def test_a_checkout_of_openpcdet_needs_no_build(folder, name):
    extension, function, wrappers = PCDET_OPS[name]
    utils = f"pcdet.ops.{name}.{name.split('.')[0]}_utils"
    sources = {
        "pcdet/__init__": "from .version import __version__",
        utils.replace(".", "/"): f"from . import {extension}",
    }
    write_modules(folder, sources)
    module, adapter = import_module(utils), f"voxops._hooks.pcdet.{name.split('.')[-1]}"
    assert import_module("pcdet").__version__ == "0.6.0"
    assert getattr(getattr(module, extension), function).__module__ == adapter
    assert [getattr(module, each).__module__ for each in wrappers] == [adapter] * len(wrappers)


@pytest.mark.parametrize("adapter", [pointops, torch_cluster, torch_scatter])
def test_pointcepts_packages(folder, adapter):
    assert import_module(adapter.__name__.rpartition(".")[2]) is adapter


def test_only_pointcept_sees_flash_attn(folder):
    write_modules(folder, {"pointcept/models/litept/litept_v1": "flash_attn = None"})
    assert import_module("pointcept.models.litept.litept_v1").flash_attn is flash_attn
    assert find_spec("flash_attn") is None


@pytest.mark.parametrize("replace", [False, True, "pointcept"])
def test_a_real_flash_attn_wins_unless_pointcept_is_replaced(folder, replace):
    write_modules(folder, LITEPT_WITH_FLASH_ATTN)
    voxops.install(replace=replace)
    used = import_module("pointcept.models.litept.litept_v1").flash_attn
    assert used is (flash_attn if replace else import_module("flash_attn"))
    voxops.install(replace=replace)  # A second call is not too late.


def test_it_is_too_late_to_replace_the_flash_attn_that_a_model_has(folder):
    write_modules(folder, LITEPT_WITH_FLASH_ATTN)
    import_module("pointcept.models.litept.litept_v1")
    with pytest.raises(RuntimeError, match="litept_v1 is imported already, so it is too late"):
        voxops.install(replace="pointcept")


def test_the_grid_of_pyg_lib_is_replaced_through_torch_geometric(folder):
    write_modules(folder, {**TORCH_GEOMETRIC, "pyg_lib": ""})
    voxops.install(replace="torch_geometric")
    assert import_module("torch_geometric.nn.pool").voxel_grid is torch_geometric.voxel_grid


def test_torch_geometric_gains_the_grid_and_keeps_its_own_reductions(folder):
    write_modules(folder, TORCH_GEOMETRIC)
    assert import_module("torch_geometric.nn.pool").voxel_grid is torch_geometric.voxel_grid
    assert not import_module("torch_geometric.typing").WITH_TORCH_SCATTER


def test_torch_geometric_with_its_compiled_packages_is_left_alone(folder):
    write_modules(folder, {**TORCH_GEOMETRIC, "pyg_lib": "", "torch_scatter": ""})
    assert import_module("torch_geometric.nn.pool").voxel_grid == "its own"
    assert import_module("torch_geometric.typing").WITH_TORCH_SCATTER
