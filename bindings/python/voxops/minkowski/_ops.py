"""What MinkowskiEngine keeps in MinkowskiOps, and its other small parts."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import voxops
from voxops._runtime.arguments import check_tensors
from voxops._sparse import rows as row_moves
from voxops._sparse.base import FeatureRows, Rows, check_feature_rows
from voxops._sparse.field import TensorField
from voxops._sparse.from_dense import cells_of_grid
from voxops._sparse.functions import features_on_one_map
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._base import MinkowskiModuleBase


class MinkowskiLinear(voxops.nn.Linear):
    """`voxops.nn.Linear`."""


class MinkowskiNetwork(nn.Module):
    """A base class that remembers the dimension `D`."""

    def __init__(self, D: int) -> None:
        super().__init__()
        self.D = D


def sum(*sparse_tensors: Rows | Sequence[Rows]) -> Rows:
    """Of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.stack(features).sum(0))


def mean(*sparse_tensors: Rows | Sequence[Rows]) -> Rows:
    """Of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.stack(features).mean(0))


def var(*sparse_tensors: Rows | Sequence[Rows]) -> Rows:
    """The biased variance of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    stacked = torch.stack(features)
    return first._sibling((stacked - stacked.mean(0)).square().mean(0))


class _Stack(nn.Sequential):
    """Feeds one input to each module, and combines the results."""

    _combine: Callable[..., Any]

    def forward(self, x: Any) -> Any:
        return type(self)._combine([module(x) for module in self])


class MinkowskiStackCat(_Stack):
    _combine = voxops.cat


class MinkowskiStackSum(_Stack):
    _combine = sum


class MinkowskiStackMean(_Stack):
    _combine = mean


class MinkowskiStackVar(_Stack):
    _combine = var


class MinkowskiToFeature(MinkowskiModuleBase):
    def forward(self, x: FeatureRows) -> Tensor:
        check_feature_rows(x)
        return x.F


class MinkowskiToDenseTensor(MinkowskiModuleBase):
    """The grid of `SparseTensor.dense`."""

    def __init__(self, shape: torch.Size | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> Tensor:
        check_sparse(input)
        return input.dense(self.shape)[0]


class MinkowskiToSparseTensor(MinkowskiModuleBase):
    """Voxelises a field or a [B, C, X1, ...] grid.

    `coordinates` are the rows of the result, zeros or not: the grid's `dense_coordinates`, or some
    of its cells.
    """

    def __init__(self, remove_zeros: bool = True, coordinates: Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros, self.coordinates = remove_zeros, coordinates

    def forward(self, input: Tensor | TensorField) -> SparseTensor:
        if isinstance(input, TensorField):
            return input.sparse()
        check_tensors(input=input)
        if self.coordinates is None:
            return voxops.to_sparse(input) if self.remove_zeros else voxops.to_sparse_all(input)
        if input.dim() < 3 or len(self.coordinates) == input[:, 0].numel():
            return voxops.to_sparse_all(input, self.coordinates)
        return cells_of_grid(input, self.coordinates.to(input.device))


def check_index(name: str, index: Tensor, end: int, entries: Tensor) -> None:
    fits = index.dim() == 1 and index.shape == entries.shape and not index.is_floating_point()
    if not fits or bool(((index < 0) | (index >= end)).any()):
        raise ValueError(
            f"{name} must hold an index below {end} for each of {len(entries)} entries"
        )


def spmm(
    rows: Tensor,
    cols: Tensor,
    vals: Tensor,
    size: Sequence[int],
    mat: Tensor,
    is_sorted: bool = False,
    cuda_spmm_alg: int = 1,
) -> Tensor:
    """The COO matrix of this size times `mat`. The last two arguments have no effect."""
    check_tensors(rows=rows, cols=cols, vals=vals, mat=mat)
    if mat.dim() != 2 or len(size) != 2 or len(mat) != size[1]:
        raise ValueError(f"mat must be a matrix that fits size {list(size)}, got {list(mat.shape)}")
    check_index("rows", rows, size[0], vals)
    check_index("cols", cols, size[1], vals)
    return row_moves.reduced(row_moves.to_points(mat, cols) * vals[:, None], rows, size[0], "sum")
