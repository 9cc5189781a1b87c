"""Pooling of sparse tensors.

If the kernel's size equals the stride, a window is a whole cell of the coarser grid. Otherwise it
is the kernel's offsets. A mean divides by the inputs present, and an empty window gives 0.
"""

from typing import Literal, overload

from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.fake import Tensors, empty
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.field import TensorField
from voxops._sparse.region import Kernel, as_region
from voxops._sparse.rows import reduced
from voxops._sparse.target import Target, Window, check_sparse, target_key
from voxops._sparse.tensor import SparseTensor


@opaque
def run_pooling(
    x: SparseTensor, window: Window, reduce: str, target: Target, *, with_counts: bool = False
) -> tuple[SparseTensor, Tensor]:
    """Either kind of pooling, for callers that have converted their arguments."""
    check_sparse(x)
    manager = x.coordinate_manager
    output = None if target is None else target_key(x, target, window)
    features, key, counts = extension.pool(
        manager._native, x.coordinate_map_key._native, x._F, *window, output, reduce, with_counts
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
    window = Window(as_region(kernel)._native, as_ints("stride", stride))
    return run_pooling(x, window, reduce, target)[0]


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
    region, steps = as_region(kernel)._native, as_ints("stride", stride)
    window = Window(region, steps, transposed=True, expand_coordinates=expand_coordinates)
    result = run_pooling(x, window, reduce, target, with_counts=return_counts)
    return result if return_counts else result[0]


@opaque
def global_pool(x: SparseTensor | TensorField, reduce: str = "mean") -> SparseTensor:
    """One row for each sample that has any, ascending, at the coordinates (sample, 0, ..., 0)."""
    if isinstance(x, TensorField):
        origin, samples = x.coordinate_manager._samples_of(x._field_key)
        pooled = reduced(x.F, samples, x.coordinate_manager.size(origin), reduce)
        return SparseTensor(pooled, None, 1, origin, x.coordinate_manager)
    check_sparse(x)
    manager = x.coordinate_manager
    features, key = extension.global_pool(
        manager._native, x.coordinate_map_key._native, x.F, reduce
    )
    return x._sibling(features, manager._wrap(key))


@register_fake("voxops::_pool")
def _pool(features: Tensor, neighbors: Tensor, reverse: Tensor | None, reduce: str) -> Tensors:
    rows, channels = neighbors.shape[0], features.shape[1]
    winners = empty(neighbors, rows if reduce == "max" and reverse is not None else 0, channels)
    return empty(features, rows, channels), empty(neighbors, rows), winners


@register_fake("voxops::_pool_backward")
def _pool_backward(
    grad: Tensor, reverse: Tensor, counts: Tensor, winners: Tensor, reduce: str
) -> Tensor:
    return empty(grad, reverse.shape[0], grad.shape[1])
