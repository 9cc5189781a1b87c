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
    """Convolve a sparse tensor.

    The output row at the coordinates u is the bias, plus `x[u + offset k] @ weight[k]` for each
    offset at which `x` has a voxel. The weight is not flipped. Gradients reach the features, the
    weight and the bias, and autocast applies.

    Args:
        x: A sparse tensor with floating features [N, C].
        weight: [K, C / groups, outputs]: a matrix for each offset, in the order of
            `KernelRegion.offsets`. If K is 1, it may be a plain matrix.
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times coarser the output's grid is: one number, or one for each axis.
        bias: [outputs] or [1, outputs].
        groups: The number of groups of channels that are convolved apart from each other.
        target: The output's rows: a key or a sparse tensor of the same manager, or integer
            coordinates [M, 1 + D].
        expand_coordinates: Without a target, whether to output every cell whose window holds an
            input.

    Returns:
        A sparse tensor with features [M, outputs]. By default its rows are those of `x`, rounded
        down to the coarser grid, so with stride 1 they are the same rows.

    Waits for the device:
        Only to make a map: at the first strided or expanding call on the map of `x`, and for a
        target that is given as coordinates.

    Examples:
        >>> coords = torch.tensor([[0, 0], [0, 1], [0, 5]])
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [2], [4]]), coords)
        >>> weight = torch.tensor([1.0, 10, 100]).view(3, 1, 1)  # At the offsets -1, 0 and 1.
        >>> voxops.convolve(x, weight, kernel=3).F.tolist()
        [[210.0], [21.0], [40.0]]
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
    """Convolve from a coarser grid onto a finer one, as a decoder does.

    The input row at the coordinates c adds `x[c] @ weight[k]` to the output row at `c + offset k`,
    and every output row gets the bias. Gradients and autocast are as for `convolve`.

    Args:
        x: A sparse tensor with floating features [N, C].
        weight: [K, C / groups, outputs], as for `convolve`.
        kernel: The kernel region: the size of a cube, or a `KernelRegion`.
        stride: How many times finer the output's grid is: one number, or one for each axis. It must
            divide the tensor stride of `x`.
        bias: [outputs] or [1, outputs].
        groups: The number of groups of channels that are convolved apart from each other.
        target: The output's rows: a key or a sparse tensor of the same manager, or integer
            coordinates [M, 1 + D].
        expand_coordinates: Without a target, whether to output every cell that an offset reaches.
            That is how a generative network makes new voxels.

    Returns:
        A sparse tensor with features [M, outputs]. By default its rows are those that `x` was
        strided from. If there are no such rows, they are all that the offsets reach.

    Waits for the device:
        Only to make a map: when it first generates rows for the map of `x`, and for a target that
        is given as coordinates.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[2.0]]), torch.tensor([[0, 4]]), tensor_stride=2)
        >>> weight = torch.tensor([1.0, 10]).view(2, 1, 1)
        >>> y = voxops.convolve_transpose(x, weight, kernel=2, stride=2, expand_coordinates=True)
        >>> y.C.tolist(), y.F.tolist()
        ([[0, 4], [0, 5]], [[2.0], [20.0]])
    """
    check_tensors(weight=weight, optional={"bias": bias})
    region, steps = as_region(kernel)._native, as_ints("stride", stride)
    window = Window(region, steps, transposed=True, expand_coordinates=expand_coordinates)
    return run_convolution(x, weight, window, target=target, groups=groups, bias=bias)


def convolution_path(weight: Tensor, groups: int = 1) -> str:
    """Name the code that a convolution with this weight would now run.

    Args:
        weight: [K, C / groups, outputs], on the device and in the dtype that you would convolve in.
        groups: As for `convolve`.

    Returns:
        "wgmma", "mma" or "fma" on CUDA, and "avx512", "avx2" or "portable" on the CPU. Both give
        "direct" for very narrow groups. A backend without a convolution kernel gives "composed".

    Waits for the device:
        No.

    Examples:
        >>> voxops.convolution_path(torch.ones(27, 1, 64), groups=64)
        'direct'
    """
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
