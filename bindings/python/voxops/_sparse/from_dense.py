"""Sparse tensors from dense grids. dense.py goes the other way."""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxops._runtime.arguments import check_tensors
from voxops._runtime.tracing import require
from voxops._sparse.tensor import SparseTensor


def _channels_last(grid: Tensor, format: str | None) -> Tensor:
    check_tensors(grid=grid)
    if grid.dim() < 3:
        raise ValueError(f"the grid must be [B, C, X1, ...], got shape {list(grid.shape)}")
    layout = "BC" + "X" * (grid.dim() - 2) if format is None else format
    if layout[:1] != "B" or sorted(layout[1:]) != ["C", *"X" * (grid.dim() - 2)]:
        raise ValueError(f"format must be B, then one C among {grid.dim() - 2} X, got {format!r}")
    return grid.movedim(layout.index("C"), -1)


def to_sparse(
    x: Tensor, format: str | None = None, *, device: torch.device | str | None = None
) -> SparseTensor:
    """Turn the cells of a dense grid that have a non-zero channel into a sparse tensor.

    Args:
        x: The grid [B, C, X1, ..., XD]. Gradients reach the cells that are kept.
        format: The order of the axes, if it is another: "B" first, then one "C" among an "X" for
            each axis of space. A channels-last image is "BXXC".
        device: Where to put the result. The default is the grid's device.

    Returns:
        A sparse tensor with features [N, C], whose rows are in row-major order.

    Waits for the device:
        Yes, to learn N.

    Examples:
        >>> x = voxops.to_sparse(torch.tensor([[[0.0, 3, 0, 4]]]))
        >>> x.C.tolist(), x.F.tolist()
        ([[0, 1], [0, 3]], [[3.0], [4.0]])
    """
    grid = _channels_last(x, format)
    cells = (grid != 0).any(-1).nonzero()
    return SparseTensor(grid[cells.unbind(1)], cells.int(), device=device)


def cells_of_grid(grid: Tensor, coordinates: Tensor) -> SparseTensor:
    """The cells of a [B, C, X1, ...] grid at these coordinates."""
    cells = _channels_last(grid, None)
    sizes = cells.shape[:-1]
    message = f"coordinates must be [N, {len(sizes)}] cells of a grid of shape {list(grid.shape)}"
    if (
        coordinates.dim() != 2
        or coordinates.shape[1] != len(sizes)
        or coordinates.is_floating_point()
    ):
        raise ValueError(message)
    is_inside = (coordinates >= 0) & (coordinates < coordinates.new_tensor(sizes))
    return SparseTensor(cells[require(coordinates, is_inside, message).unbind(1)], coordinates)


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """The int32 coordinates of every cell of a [B, C, X1, ...] grid, in row-major order."""
    if len(shape) < 3:
        raise ValueError(f"shape must be [B, C, X1, ...], got {list(shape)}")
    axes = [torch.arange(size, dtype=torch.int32) for size in (shape[0], *shape[2:])]
    return torch.cartesian_prod(*axes)


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    """Turn every cell of a dense grid into a row of a sparse tensor, zeros included.

    Args:
        dense_tensor: The grid [B, C, X1, ..., XD]. Gradients reach it.
        coordinates: int32 [N, 1 + D]: all cells in row-major order, such as the `C` of an earlier
            result. Passing them saves listing the cells again.

    Returns:
        A sparse tensor with features [N, C], where N is the number of cells in all samples.

    Waits for the device:
        Yes, to make the map.

    Examples:
        >>> voxops.to_sparse_all(torch.tensor([[[0.0, 3]]])).C.tolist()
        [[0, 0], [0, 1]]
    """
    features = _channels_last(dense_tensor, None).flatten(0, -2)
    cells = dense_coordinates(dense_tensor.shape) if coordinates is None else coordinates
    return SparseTensor(features, cells, device=features.device)
