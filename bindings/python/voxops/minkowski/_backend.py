"""What programs import from MinkowskiEngine's compiled module, `MinkowskiEngineBackend._C`."""

from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.modes import RegionType
from voxops.minkowski._convolution import ConvolutionMode
from voxops.minkowski._functions import BroadcastMode
from voxops.minkowski._pool import PoolingMode
from voxops.minkowski._settings import (
    CoordinateMapType,
    GPUMemoryAllocatorType,
    MinkowskiAlgorithm,
    is_cuda_available,
)
from voxops.minkowski.utils.quantization import quantize, quantize_label

quantize_np = quantize_th = quantize
quantize_label_np = quantize_label_th = quantize_label

__all__ = [
    "BroadcastMode",
    "ConvolutionMode",
    "CoordinateMapKey",
    "CoordinateMapType",
    "GPUMemoryAllocatorType",
    "MinkowskiAlgorithm",
    "PoolingMode",
    "RegionType",
    "is_cuda_available",
    "quantize_label_np",
    "quantize_label_th",
    "quantize_np",
    "quantize_th",
]
