"""Convolution of sparse tensors.

A weight is [K, inputs / groups, outputs]: a matrix for each of the kernel's offsets, in their
order. With one offset it may be a plain matrix.
"""

from torch import Tensor

from voxops._runtime.arguments import Ints, as_ints, check_tensors
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.region import Kernel, KernelRegion, as_region
from voxops._sparse.target import Target, check_sparse, target_key
from voxops._sparse.tensor import SparseTensor


@opaque
def run_convolution(
    x: SparseTensor,
    weight: Tensor,
    bias: Tensor | None,
    region: KernelRegion,
    stride: list[int],
    groups: int,
    target: Target,
    transposed: bool,
    expand: bool,
    residual: Tensor | None = None,
    relu: bool = False,
) -> SparseTensor:
    """For layers, which have converted their arguments once."""
    check_sparse(x)
    manager, source = x.coordinate_manager, x.coordinate_map_key._native
    rows = None if target is None else target_key(x, target, stride, transposed)._native
    geometry = region._native, stride, groups, rows, transposed, expand
    features, new_key = manager._native.convolve(
        source, x._F, weight, *geometry, bias, residual, relu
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
    region, steps = as_region(kernel), as_ints("stride", stride)
    return run_convolution(
        x, weight, bias, region, steps, groups, target, False, expand_coordinates
    )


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
    region, steps = as_region(kernel), as_ints("stride", stride)
    return run_convolution(x, weight, bias, region, steps, groups, target, True, expand_coordinates)


def convolution_path(weight: Tensor, groups: int = 1) -> str:
    """The name of the code that a convolution with this weight would now run, such as 'wgmma'."""
    check_tensors(weight=weight)
    return extension.convolution_path(weight, groups)
