"""Normalisation of a sparse tensor's channels."""

import torch
from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import accumulator_of
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor


def instance_norm(x: SparseTensor, eps: float = 1e-8) -> SparseTensor:
    """Bring each channel of each sample to mean 0 and biased variance 1.

    Args:
        x: A sparse tensor with floating features [N, C]. Gradients reach them.
        eps: It is added to the variance before the square root is taken.

    Returns:
        A sparse tensor with features [N, C], on the same rows.

    Waits for the device:
        At the first call on a map, to learn its samples.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [5]]), torch.tensor([[0, 0], [0, 1]]))
        >>> voxops.instance_norm(x).F.tolist()
        [[-1.0], [1.0]]
    """
    return scaled_instance_norm(x, None, None, eps)


@opaque
def scaled_instance_norm(
    x: SparseTensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> SparseTensor:
    check_sparse(x)
    manager, key = x.coordinate_manager._native, x.coordinate_map_key._native
    return x._sibling(extension.instance_norm(manager, key, x.F, weight, bias, eps))


def _statistics(features: Tensor, offsets: Tensor) -> Tensors:
    shape, dtype = (offsets.shape[0] - 1, features.shape[1]), accumulator_of(features.dtype)
    return tuple(empty(features, *shape, dtype=dtype) for _ in range(2))


@register_fake("voxops::_instance_norm")
def _instance_norm(
    features: Tensor, index: Tensor, order: Tensor, offsets: Tensor, *others: object
) -> Tensors:
    return empty(features, *features.shape), *_statistics(features, offsets)


@register_fake("voxops::_instance_norm_backward")
def _instance_norm_backward(
    grad: Tensor, features: Tensor, index: Tensor, order: Tensor, offsets: Tensor, *others: Tensor
) -> Tensors:
    return empty(features, *features.shape), *_statistics(features, offsets)


@register_fake("voxops::_batch_norm")
def _batch_norm(features: Tensor, weight: Tensor, *others: object) -> Tensors:
    statistics = [empty(weight, *weight.shape, dtype=torch.float32) for _ in range(2)]
    return empty(features, *features.shape), *statistics


@register_fake("voxops::_batch_norm_backward")
def _batch_norm_backward(
    grad: Tensor, features: Tensor, weight: Tensor, *statistics: Tensor
) -> Tensors:
    return empty(features, *features.shape), *(empty(weight, *weight.shape) for _ in range(2))


@register_fake("voxops::_batch_norm_relu_backward")
def _batch_norm_relu_backward(
    grad: Tensor,
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    inverse_deviation: Tensor,
    output: Tensor,
    with_residual: bool,
) -> Tensors:
    of_residual = empty(features, features.shape[0] if with_residual else 0, features.shape[1])
    return *_batch_norm_backward(grad, features, weight), of_residual


@register_fake("voxops::_batch_norm_inference")
def _batch_norm_inference(features: Tensor, *others: object) -> Tensor:
    return empty(features, *features.shape)
