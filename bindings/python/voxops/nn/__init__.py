"""The operators as modules."""

from voxops._naming import publish_classes as _publish_classes
from voxops.nn._convolution import ChannelwiseConvolution, Convolution, ConvolutionTranspose
from voxops.nn._masked import MaskedConv2d
from voxops.nn._pool import GlobalPooling, Pooling, PoolingTranspose
from voxops.nn._quantize import Quantization
from voxops.nn._scatter import DynamicScatter
from voxops.nn._voxelize import DynamicVoxelization, Voxelization

__all__ = [
    "ChannelwiseConvolution",
    "Convolution",
    "ConvolutionTranspose",
    "DynamicScatter",
    "DynamicVoxelization",
    "GlobalPooling",
    "MaskedConv2d",
    "Pooling",
    "PoolingTranspose",
    "Quantization",
    "Voxelization",
]
_publish_classes(__name__)
