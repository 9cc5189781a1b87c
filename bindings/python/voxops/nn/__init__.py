"""The operators as modules."""

from voxops._runtime.naming import publish as _publish
from voxops.nn._convolution import ChannelwiseConvolution, Convolution, ConvolutionTranspose
from voxops.nn._fusion import FusedConvolution, fuse_for_inference
from voxops.nn._masked import MaskedConv2d
from voxops.nn._normalization import BatchNorm, BatchNorm1d, InstanceNorm
from voxops.nn._pointwise import Linear, Pointwise, ReLU
from voxops.nn._pool import GlobalPooling, Pooling, PoolingTranspose
from voxops.nn._quantize import Quantization
from voxops.nn._scatter import DynamicScatter
from voxops.nn._sync_normalization import SyncBatchNorm, SyncBatchNorm1d
from voxops.nn._voxelize import DynamicVoxelization, Voxelization

__all__ = [
    "BatchNorm",
    "BatchNorm1d",
    "ChannelwiseConvolution",
    "Convolution",
    "ConvolutionTranspose",
    "DynamicScatter",
    "DynamicVoxelization",
    "FusedConvolution",
    "GlobalPooling",
    "InstanceNorm",
    "Linear",
    "MaskedConv2d",
    "Pointwise",
    "Pooling",
    "PoolingTranspose",
    "Quantization",
    "ReLU",
    "SyncBatchNorm",
    "SyncBatchNorm1d",
    "Voxelization",
    "fuse_for_inference",
]
_publish(__name__)
