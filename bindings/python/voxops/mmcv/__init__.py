"""The names of mmcv.ops, and of the extension functions behind them."""

from voxops._C import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
    masked_col2im_forward,
    masked_im2col_forward,
)
from voxops._runtime.naming import publish as _publish
from voxops.mmcv._install import install
from voxops.mmcv._masked import MaskedConv2d, masked_conv2d
from voxops.mmcv._scatter import DynamicScatter, dynamic_scatter
from voxops.mmcv._voxelize import Voxelization, voxelization

__all__ = [
    "DynamicScatter",
    "MaskedConv2d",
    "Voxelization",
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_scatter",
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
    "install",
    "masked_col2im_forward",
    "masked_conv2d",
    "masked_im2col_forward",
    "voxelization",
]
_publish(__name__)
