"""What MinkowskiEngine keeps in MinkowskiOps, and its base class of networks."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

import voxops
from voxops._runtime.arguments import check_tensors
from voxops._sparse.base import FeatureRows, RowsT, check_feature_rows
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


def sum(*sparse_tensors: RowsT | Sequence[RowsT]) -> RowsT:
    """The sum of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.stack(features).sum(0))


def mean(*sparse_tensors: RowsT | Sequence[RowsT]) -> RowsT:
    """The mean of tensors on one map."""
    first, features = features_on_one_map(sparse_tensors)
    return first._sibling(torch.stack(features).mean(0))


def var(*sparse_tensors: RowsT | Sequence[RowsT]) -> RowsT:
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
