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
    """Take the sum, the mean or the maximum of each window of a sparse tensor.

    If the size of the kernel region equals the stride, a window is a whole cell of the coarser
    grid. Otherwise it is the region's offsets from the output row. An empty window gives 0.

    Args:
        x: A sparse tensor with floating features [N, C]. Gradients reach them.
        kernel: The kernel region: the size of a cube (one number, or one for each axis), or a
            `KernelRegion`.
        stride: How many times coarser the output's grid is: one number, or one for each axis.
        reduce: "sum", "mean" or "max". A mean divides by the number of voxels that are present.
        target: The output's rows: a key or a sparse tensor of the same manager, or integer
            coordinates [M, 1 + D].

    Returns:
        A sparse tensor with features [M, C]. By default its rows are those of `x`, rounded down to
        the coarser grid.

    Waits for the device:
        Only to make a map: at the first strided call on the map of `x`, and for a target that is
        given as coordinates.

    Examples:
        >>> coords = torch.tensor([[0, 0], [0, 1], [0, 5]])
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [3], [7]]), coords)
        >>> y = voxops.pool(x, kernel=2, stride=2, reduce="mean")
        >>> y.C.tolist(), y.F.tolist()
        ([[0, 0], [0, 4]], [[2.0], [7.0]])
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
    """Give each fine row the sum or the mean of the coarse rows whose windows hold it.

    The sum is the adjoint of sum pooling.

    Args:
        x: A sparse tensor with floating features [N, C]. Gradients reach them.
        kernel: The kernel region: the size of a cube, or a `KernelRegion`.
        stride: How many times finer the output's grid is: one number, or one for each axis. It must
            divide the tensor stride of `x`.
        reduce: "sum" or "mean".
        target: The output's rows: a key or a sparse tensor of the same manager, or integer
            coordinates [M, 1 + D].
        expand_coordinates: Without a target, whether to output every cell that a window reaches.
        return_counts: Whether to return how many coarse rows contributed to each row too.

    Returns:
        A sparse tensor with features [M, C], followed with `return_counts` by int32 [M]. By default
        its rows are those that `x` was strided from. If there are no such rows, they are all that
        the windows reach.

    Waits for the device:
        Only to make a map: when it first generates rows for the map of `x`, and for a target that
        is given as coordinates.

    Examples:
        >>> coords = torch.tensor([[0, 0], [0, 1], [0, 5]])
        >>> coarse = voxops.pool(voxops.SparseTensor(torch.tensor([[1.0], [3], [7]]), coords), 2, 2)
        >>> voxops.pool_transpose(coarse, kernel=2, stride=2).F.tolist()
        [[2.0], [2.0], [7.0]]
    """
    region, steps = as_region(kernel)._native, as_ints("stride", stride)
    window = Window(region, steps, transposed=True, expand_coordinates=expand_coordinates)
    result = run_pooling(x, window, reduce, target, with_counts=return_counts)
    return result if return_counts else result[0]


@opaque
def global_pool(x: SparseTensor | TensorField, reduce: str = "mean") -> SparseTensor:
    """Reduce each sample to one row.

    Args:
        x: A sparse tensor or a field with floating features [N, C]. Gradients reach them.
        reduce: "sum", "mean" or "max".

    Returns:
        A sparse tensor with features [B, C] at the coordinates (sample, 0, ..., 0). The samples
        ascend, and one that has no rows is left out.

    Waits for the device:
        At the first call on a map, to learn its samples. For a field it waits at every call.

    Examples:
        >>> coords = torch.tensor([[0, 0], [0, 1], [1, 5]])
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [3], [7]]), coords)
        >>> voxops.global_pool(x, "sum").F.tolist()
        [[4.0], [7.0]]
    """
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
