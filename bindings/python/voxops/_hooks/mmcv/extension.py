"""`mmcv._ext`, of which `mmcv.ops` demands over a hundred names when it is imported.

These are the functions that other code calls directly. The other operators that we have replace
mmcv's Python wrappers, which spares them its output buffers and keeps their gradients.
"""

import torch

import voxops
from voxops._hooks.lacking import lacking
from voxops._runtime.backends import is_loaded
from voxops.mmcv import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
    masked_col2im_forward,
    masked_im2col_forward,
)

__all__ = [
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_voxelize_forward",
    "get_compiler_version",
    "get_compiling_cuda_version",
    "hard_voxelize_forward",
    "masked_col2im_forward",
    "masked_im2col_forward",
]


def get_compiler_version() -> str:
    """Reports of the environment print this, so it says where the operators come from."""
    return f"voxops {voxops.__version__}"


def get_compiling_cuda_version() -> str:
    return str(torch.version.cuda) if is_loaded("cuda") else "not available"


__getattr__ = lacking("mmcv._ext", "a compiled mmcv, in place of mmcv-lite")
