"""The names of MinkowskiEngine: `import voxops.minkowski as ME`."""

from voxops._naming import publish_classes as _publish_classes
from voxops._sparse.field import TensorField
from voxops._sparse.functions import cat, dense_coordinates, to_sparse, to_sparse_all
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager
from voxops._sparse.modes import QuantizationMode as SparseTensorQuantizationMode
from voxops._sparse.modes import RegionType
from voxops._sparse.sharing import (
    SparseTensorOperationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski import utils
from voxops.minkowski._convolution import (
    ConvolutionMode,
    MinkowskiChannelwiseConvolution,
    MinkowskiConvolution,
    MinkowskiConvolutionTranspose,
    MinkowskiGenerativeConvolutionTranspose,
)
from voxops.minkowski._kernel import KernelGenerator
from voxops.minkowski._pool import (
    MinkowskiAvgPooling,
    MinkowskiGlobalAvgPooling,
    MinkowskiGlobalMaxPooling,
    MinkowskiGlobalPooling,
    MinkowskiGlobalSumPooling,
    MinkowskiMaxPooling,
    MinkowskiPoolingTranspose,
    MinkowskiSumPooling,
    PoolingMode,
)

__all__ = [
    "ConvolutionMode",
    "CoordinateManager",
    "CoordinateMapKey",
    "KernelGenerator",
    "MinkowskiAvgPooling",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiConvolution",
    "MinkowskiConvolutionTranspose",
    "MinkowskiGenerativeConvolutionTranspose",
    "MinkowskiGlobalAvgPooling",
    "MinkowskiGlobalMaxPooling",
    "MinkowskiGlobalPooling",
    "MinkowskiGlobalSumPooling",
    "MinkowskiMaxPooling",
    "MinkowskiPoolingTranspose",
    "MinkowskiSumPooling",
    "PoolingMode",
    "RegionType",
    "SparseTensor",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
    "TensorField",
    "cat",
    "clear_global_coordinate_manager",
    "dense_coordinates",
    "global_coordinate_manager",
    "set_global_coordinate_manager",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
    "to_sparse",
    "to_sparse_all",
    "utils",
]
_publish_classes(__name__)
