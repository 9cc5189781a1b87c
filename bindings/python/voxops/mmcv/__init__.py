"""The names of mmcv.ops, and of the extension functions behind them."""

from voxops._C import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
)
from voxops._naming import publish_classes as _publish_classes
from voxops.mmcv._scatter import DynamicScatter, dynamic_scatter
from voxops.mmcv._voxelize import Voxelization, voxelization

__all__ = [
    "DynamicScatter",
    "Voxelization",
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_scatter",
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
    "voxelization",
]
_publish_classes(__name__)
