"""Pooling of sparse tensors.

If the kernel's size equals the stride, a window is a whole cell of the coarser grid. Otherwise it
is the kernel's offsets. A mean divides by the inputs present, and an empty window gives 0.
"""

from typing import Literal, overload

from torch import Tensor

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.opaque import opaque
from voxops._sparse.field import TensorField
from voxops._sparse.region import Kernel, KernelRegion, as_region
from voxops._sparse.rows import reduced
from voxops._sparse.target import Target, check_sparse, target_key
from voxops._sparse.tensor import SparseTensor


@opaque
def run_pooling(
    x: SparseTensor,
    region: KernelRegion,
    stride: list[int],
    reduce: str,
    target: Target,
    transposed: bool = False,
    expand: bool = False,
    with_counts: bool = False,
) -> tuple[SparseTensor, Tensor]:
    """For layers, which have converted their arguments once."""
    check_sparse(x)
    manager, source = x.coordinate_manager, x.coordinate_map_key._native
    rows = None if target is None else target_key(x, target, stride, transposed)._native
    features, key, counts = manager._native.pool(
        source, x._F, region._native, stride, reduce, rows, transposed, expand, with_counts
    )
    return x._sibling(features, manager._wrap(key)), counts


def pool(
    x: SparseTensor,
    kernel: Kernel,
    stride: Ints = 1,
    reduce: str = "mean",
    *,
    target: Target = None,
) -> SparseTensor:
    """Take the 'sum', 'mean' or 'max' of each window.

    Args:
        kernel: The size of a cube, or a `KernelRegion`.
        target: The output rows, in place of the input's floored to the coarser grid.
    """
    return run_pooling(x, as_region(kernel), as_ints("stride", stride), reduce, target)[0]


@overload
def pool_transpose(
    x: SparseTensor,
    kernel: Kernel,
    stride: Ints = ...,
    reduce: str = ...,
    *,
    target: Target = ...,
    expand_coordinates: bool = ...,
    return_counts: Literal[False] = ...,
) -> SparseTensor: ...


@overload
def pool_transpose(
    x: SparseTensor,
    kernel: Kernel,
    stride: Ints = ...,
    reduce: str = ...,
    *,
    target: Target = ...,
    expand_coordinates: bool = ...,
    return_counts: Literal[True],
) -> tuple[SparseTensor, Tensor]: ...


def pool_transpose(
    x: SparseTensor,
    kernel: Kernel,
    stride: Ints = 1,
    reduce: str = "sum",
    *,
    target: Target = None,
    expand_coordinates: bool = False,
    return_counts: bool = False,
) -> SparseTensor | tuple[SparseTensor, Tensor]:
    """Give each fine row the 'sum' or the 'mean' of the coarse rows whose windows hold it.

    The fine rows are the target, or else those that `x` was pooled from. With `expand_coordinates`,
    or if there are no such rows, they are all that the windows reach. `return_counts` adds each
    row's number of contributors, as int32.
    """
    region, steps = as_region(kernel), as_ints("stride", stride)
    result = run_pooling(x, region, steps, reduce, target, True, expand_coordinates, return_counts)
    return result if return_counts else result[0]


@opaque
def global_pool(x: SparseTensor | TensorField, reduce: str = "mean") -> SparseTensor:
    """One row for each sample that has any, ascending, at the coordinates (sample, 0, ..., 0)."""
    if isinstance(x, TensorField):
        origin, samples = x._per_sample()
        pooled = reduced(x.F, samples, x.coordinate_manager.size(origin), reduce)
        return SparseTensor(pooled, None, 1, origin, x.coordinate_manager)
    check_sparse(x)
    manager = x.coordinate_manager
    features, key = manager._native.global_pool(x.coordinate_map_key._native, x.F, reduce)
    return x._sibling(features, manager._wrap(key))
