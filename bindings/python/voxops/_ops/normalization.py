"""Normalisation of a sparse tensor's channels."""

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor


@opaque
def instance_norm(x: SparseTensor, eps: float = 1e-8) -> SparseTensor:
    """Bring each channel of each sample to mean 0 and biased variance 1."""
    check_sparse(x)
    key = x.coordinate_map_key._native
    return x._sibling(extension.instance_norm(x.coordinate_manager._native, key, x.F, eps))


@register_fake("voxops::_batch_norm")
def _batch_norm(features: Tensor, weight: Tensor, *others: object) -> Tensors:
    statistics = [empty(weight, *weight.shape, dtype=torch.float32) for _ in range(2)]
    return empty(features, *features.shape), *statistics


@register_fake("voxops::_batch_norm_backward")
def _batch_norm_backward(
    grad: Tensor, features: Tensor, weight: Tensor, *statistics: Tensor
) -> Tensors:
    return empty(features, *features.shape), *(empty(weight, *weight.shape) for _ in range(2))


@register_fake("voxops::_batch_norm_inference")
def _batch_norm_inference(features: Tensor, *others: object) -> Tensor:
    return empty(features, *features.shape)
