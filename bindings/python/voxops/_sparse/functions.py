"""Functions that make sparse tensors from others, or from grids."""

from collections.abc import Sequence

import torch
from torch import Tensor

from voxops._sparse.tensor import SparseTensor


def features_on_one_map(
    tensors: Sequence[SparseTensor | Sequence[SparseTensor]],
) -> tuple[SparseTensor, list[Tensor]]:
    """The first of several tensors, given singly or as one list, and the features of all."""
    listed = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], Sequence) else tensors
    checked = [x for x in listed if isinstance(x, SparseTensor)]
    if not checked or len(checked) != len(listed):
        raise TypeError("expected one or more SparseTensors, or one list of them")
    if not all(checked[0]._shares_rows_with(x) for x in checked):
        keys = [x.coordinate_map_key for x in checked]
        raise AssertionError(f"the tensors must have equal coordinate_map_keys, got {keys}")
    return checked[0], [x.F for x in checked]


def cat(*sparse_tensors: SparseTensor | Sequence[SparseTensor]) -> SparseTensor:
    """Join the channels of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.cat(features, 1))


def _channels_last(grid: Tensor, format: str | None) -> Tensor:
    if grid.dim() < 3:
        raise ValueError(f"the grid must be [B, C, X1, ...], got shape {list(grid.shape)}")
    layout = "BC" + "X" * (grid.dim() - 2) if format is None else format
    if layout[:1] != "B" or sorted(layout[1:]) != ["C", *"X" * (grid.dim() - 2)]:
        raise ValueError(f"format must be B, then one C among {grid.dim() - 2} X, got {format!r}")
    return grid.movedim(layout.index("C"), -1)


def to_sparse(
    x: Tensor, format: str | None = None, *, device: torch.device | str | None = None
) -> SparseTensor:
    """The cells of a grid that have a non-zero channel. `format` is like "BCXX" or "BXXC"."""
    grid = _channels_last(x, format)
    cells = (grid != 0).any(-1).nonzero()
    return SparseTensor(grid[cells.unbind(1)], cells.int(), device=device)


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """The int32 coordinates of every cell of a [B, C, X1, ...] grid, in row-major order."""
    if len(shape) < 3:
        raise ValueError(f"shape must be [B, C, X1, ...], got {list(shape)}")
    axes = [torch.arange(size, dtype=torch.int32) for size in (shape[0], *shape[2:])]
    return torch.cartesian_prod(*axes)


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    """Every cell of a [B, C, X1, ...] grid. `coordinates` may be its `dense_coordinates`."""
    features = _channels_last(dense_tensor, None).flatten(0, -2)
    cells = dense_coordinates(dense_tensor.shape) if coordinates is None else coordinates
    return SparseTensor(features, cells, device=features.device)
