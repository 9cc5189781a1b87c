"""Point-cloud and sparse-voxel operators for PyTorch. A call runs on its tensors' device."""

import torch as _torch

from voxops import nn
from voxops._build_info import VERSION as __version__
from voxops._deploy.capture import capture
from voxops._deploy.compile import compile
from voxops._deploy.export import export
from voxops._grid.pairs import IndicePairs as _IndicePairs
from voxops._hooks.install import install
from voxops._ops import counted as _counted  # noqa: F401 - registers fake rules
from voxops._ops import dense as _dense  # noqa: F401 - registers fake rules
from voxops._ops.boxes import box_overlap, nms, nms_padded
from voxops._ops.broadcast import broadcast
from voxops._ops.convolution import convolution_path, convolve, convolve_transpose
from voxops._ops.coordinates import prune, union
from voxops._ops.gather import gather
from voxops._ops.masked import masked_conv2d
from voxops._ops.normalization import instance_norm
from voxops._ops.points import (
    ball_query,
    farthest_points,
    farthest_points_by_distance,
    nearest_neighbors,
    voxel_query,
)
from voxops._ops.pool import global_pool, pool, pool_transpose
from voxops._ops.quantize import Quantized, UniqueRows, quantize, unique_rows
from voxops._ops.regions import (
    points_in_boxes,
    points_in_boxes_mask,
    roi_aware_pool,
    roi_point_pool,
)
from voxops._ops.scatter import Grouping, Scattered, dynamic_scatter, group_points
from voxops._ops.segments import (
    bev_pool,
    group_by_index,
    rank_in_group,
    reduce_by_index,
    reduce_by_offsets,
)
from voxops._ops.voxelize import Voxels, dynamic_voxelize, hard_voxelize
from voxops._runtime.backends import Backend, backends, load_backend
from voxops._runtime.backends import load_installed_backends as _load_installed_backends
from voxops._runtime.flops import serve_flop_counter as _serve_flop_counter
from voxops._runtime.moved_modules import serve_moved_modules as _serve_moved_modules
from voxops._runtime.naming import publish as _publish
from voxops._runtime.naming import publish_class as _publish_class
from voxops._sparse.field import TensorField
from voxops._sparse.field_key import FieldKey as _FieldKey
from voxops._sparse.from_dense import to_sparse, to_sparse_all
from voxops._sparse.functions import cat
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.region import KernelRegion
from voxops._sparse.tensor import SparseTensor

__all__ = [
    "Backend",
    "CoordinateManager",
    "CoordinateMapKey",
    "Grouping",
    "KernelRegion",
    "QuantizationMode",
    "Quantized",
    "Scattered",
    "SparseTensor",
    "TensorField",
    "UniqueRows",
    "Voxels",
    "__version__",
    "backends",
    "ball_query",
    "bev_pool",
    "box_overlap",
    "broadcast",
    "capture",
    "cat",
    "compile",
    "convolution_path",
    "convolve",
    "convolve_transpose",
    "dynamic_scatter",
    "dynamic_voxelize",
    "export",
    "farthest_points",
    "farthest_points_by_distance",
    "gather",
    "global_pool",
    "group_by_index",
    "group_points",
    "hard_voxelize",
    "install",
    "instance_norm",
    "load_backend",
    "masked_conv2d",
    "nearest_neighbors",
    "nms",
    "nms_padded",
    "nn",
    "points_in_boxes",
    "points_in_boxes_mask",
    "pool",
    "pool_transpose",
    "prune",
    "quantize",
    "rank_in_group",
    "reduce_by_index",
    "reduce_by_offsets",
    "roi_aware_pool",
    "roi_point_pool",
    "to_sparse",
    "to_sparse_all",
    "union",
    "unique_rows",
    "voxel_query",
]
_publish(__name__)
_publish_class(_FieldKey, __name__)
_publish_class(_IndicePairs, __name__)
_serve_moved_modules()
_serve_flop_counter()
_torch.serialization.add_safe_globals(
    [
        CoordinateManager,
        CoordinateMapKey,
        Grouping,
        KernelRegion,
        QuantizationMode,
        Quantized,
        Scattered,
        SparseTensor,
        TensorField,
        UniqueRows,
        Voxels,
        _FieldKey,
        _IndicePairs,
    ]
)
# Loading now, and not at the first call, lets forked workers inherit the backends.
_load_installed_backends()
