"""The operators as modules."""

from voxops._naming import publish_classes as _publish_classes
from voxops.nn._pool import GlobalPooling, Pooling, PoolingTranspose
from voxops.nn._quantize import Quantization
from voxops.nn._scatter import DynamicScatter
from voxops.nn._voxelize import DynamicVoxelization, Voxelization

__all__ = [
    "DynamicScatter",
    "DynamicVoxelization",
    "GlobalPooling",
    "Pooling",
    "PoolingTranspose",
    "Quantization",
    "Voxelization",
]
_publish_classes(__name__)
