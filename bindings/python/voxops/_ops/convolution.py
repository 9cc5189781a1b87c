"""Convolution of sparse tensors.

A weight is [K, inputs / groups, outputs]: a matrix for each of the kernel's offsets, in their
order. With one offset it may be a plain matrix.
"""

from typing import Any

from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Ints, as_ints, check_tensors
from voxops._runtime.fake import empty, plan_handle
from voxops._runtime.flops import count_flops
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_traced
from voxops._sparse.region import Kernel, as_region
from voxops._sparse.target import Target, Window, check_sparse, target_key
from voxops._sparse.tensor import SparseTensor


@opaque
def run_convolution(
    x: SparseTensor,
    weight: Tensor,
    window: Window,
    target: Target,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> SparseTensor:
    """Either kind of convolution, for callers that have converted their arguments."""
    check_sparse(x)
    manager, key = x.coordinate_manager, x.coordinate_map_key._native
    output = None if target is None else target_key(x, target, window)
    features, new_key = extension.convolve(
        manager._native, key, x._F, weight, *window, output, groups, bias, residual, relu
    )
    return x._sibling(features, None if new_key is None else manager._wrap(new_key))


def convolve(
    x: SparseTensor,
    weight: Tensor,
    kernel: Kernel,
    stride: Ints = 1,
    *,
    bias: Tensor | None = None,
    groups: int = 1,
    target: Target = None,
    expand_coordinates: bool = False,
) -> SparseTensor:
    """Give row u the bias, plus x[u + offset k] @ weight[k] for each input that is present.

    Args:
        kernel: The size of a cube, or a `KernelRegion`.
        target: The output rows, in place of the input's floored to the coarser grid.
        expand_coordinates: Without a target, output every cell whose window holds an input.
    """
    check_tensors(weight=weight, optional={"bias": bias})
    region, steps = as_region(kernel)._native, as_ints("stride", stride)
    window = Window(region, steps, transposed=False, expand_coordinates=expand_coordinates)
    return run_convolution(x, weight, window, target=target, groups=groups, bias=bias)


def convolve_transpose(
    x: SparseTensor,
    weight: Tensor,
    kernel: Kernel,
    stride: Ints = 1,
    *,
    bias: Tensor | None = None,
    groups: int = 1,
    target: Target = None,
    expand_coordinates: bool = False,
) -> SparseTensor:
    """Add x[c] @ weight[k] to the fine row c + offset k, and the bias to every row.

    The fine rows are the target, or else those that `x` was strided from. With
    `expand_coordinates`, or if there are no such rows, they are all that the kernel reaches.
    """
    check_tensors(weight=weight, optional={"bias": bias})
    region, steps = as_region(kernel)._native, as_ints("stride", stride)
    window = Window(region, steps, transposed=True, expand_coordinates=expand_coordinates)
    return run_convolution(x, weight, window, target=target, groups=groups, bias=bias)


def convolution_path(weight: Tensor, groups: int = 1) -> str:
    """The name of the code that a convolution with this weight would now run, such as 'wgmma'."""
    check_tensors(weight=weight)
    return extension.convolution_path(weight, groups)


@register_fake("voxops::_sum_rows")
def _sum_rows(rows: Tensor) -> Tensor:
    return empty(rows, rows.shape[1])


def _plan(table: Tensor, sources: int) -> Tensor:
    return plan_handle()


register_fake("voxops::_convolution_plan", _plan)
register_fake("voxops::_convolution_pairs", _plan)


@register_fake("voxops::_convolve")
def _convolve(
    features: Tensor,
    weight: Tensor,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    neighbors: Tensor,
    *plans: object,
) -> Tensor:
    return empty(features, neighbors.shape[0], weight.shape[2])


@register_fake("voxops::_convolve_normalized")
def _convolve_normalized(features: Tensor, weight: Tensor, *others: Any) -> Tensor:
    *_, neighbors, _ = others
    return empty(features, neighbors.shape[0], weight.shape[2])


@register_fake("voxops::_convolve_backward_input")
def _convolve_backward_input(
    grad: Tensor, weight: Tensor, groups: int, reverse: Tensor, plan: Tensor | None, mirrored: bool
) -> Tensor:
    return empty(grad, reverse.shape[0], groups * weight.shape[1])


@register_fake("voxops::_convolve_backward_weight")
def _convolve_backward_weight(
    features: Tensor, grad: Tensor, groups: int, neighbors: Tensor, pairs: Tensor | None
) -> Tensor:
    return empty(features, neighbors.shape[1], features.shape[1] // groups, grad.shape[1])


def _products(table: Tensor, sources: int) -> int:
    """The pairs of rows that a table relates. A traced table counts as full."""
    return table.numel() if is_traced(table) else int(((table >= 0) & (table < sources)).sum())


@count_flops("_convolve")
def _forward_flops(
    features: Tensor,
    weight: Tensor,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    neighbors: Tensor,
    *plans: object,
) -> int:
    return 2 * _products(neighbors, features.shape[0]) * weight.shape[1] * weight.shape[2]


@count_flops("_convolve_normalized")
def _normalized_flops(features: Tensor, weight: Tensor, *others: Any) -> int:
    *_, neighbors, _ = others
    return 2 * _products(neighbors, features.shape[0]) * weight.shape[1] * weight.shape[2]


@count_flops("_convolve_backward_input")
def _input_flops(grad: Tensor, weight: Tensor, groups: int, reverse: Tensor, *plans: object) -> int:
    return 2 * _products(reverse, grad.shape[0]) * weight.shape[1] * weight.shape[2]


@count_flops("_convolve_backward_weight")
def _weight_flops(
    features: Tensor, grad: Tensor, groups: int, neighbors: Tensor, *plans: object
) -> int:
    return 2 * _products(neighbors, features.shape[0]) * features.shape[1] // groups * grad.shape[1]
