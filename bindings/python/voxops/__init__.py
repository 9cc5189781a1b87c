"""Point-cloud and sparse-voxel operators for PyTorch. A call runs on its tensors' device."""

import torch as _torch

from voxops import nn
from voxops._backends import Backend, backends, load_backend
from voxops._backends import load_installed_backends as _load_installed_backends
from voxops._build_info import VERSION as __version__
from voxops._convolution import convolution_path, convolve, convolve_transpose
from voxops._masked import masked_conv2d
from voxops._naming import publish_classes as _publish_classes
from voxops._pool import global_pool, pool, pool_transpose
from voxops._quantize import Quantized, UniqueRows, quantize, unique_rows
from voxops._rows import broadcast, instance_norm, prune, union
from voxops._scatter import Grouping, Scattered, dynamic_scatter, group_points
from voxops._sparse.field import TensorField
from voxops._sparse.functions import cat, to_sparse, to_sparse_all
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode
from voxops._sparse.region import KernelRegion
from voxops._sparse.tensor import SparseTensor
from voxops._voxelize import Voxels, dynamic_voxelize, hard_voxelize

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
    "broadcast",
    "cat",
    "convolution_path",
    "convolve",
    "convolve_transpose",
    "dynamic_scatter",
    "dynamic_voxelize",
    "global_pool",
    "group_points",
    "hard_voxelize",
    "instance_norm",
    "load_backend",
    "masked_conv2d",
    "nn",
    "pool",
    "pool_transpose",
    "prune",
    "quantize",
    "to_sparse",
    "to_sparse_all",
    "union",
    "unique_rows",
]
_publish_classes(__name__)
_torch.serialization.add_safe_globals(
    [CoordinateManager, CoordinateMapKey, Grouping, QuantizationMode, SparseTensor, TensorField]
)
# Loading now, and not at the first call, lets forked workers inherit the backends.
_load_installed_backends()
