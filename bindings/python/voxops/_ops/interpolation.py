"""Multilinear interpolation between voxels, and its adjoint. The tensor classes call these."""

from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import check_tensors
from voxops._runtime.fake import empty
from voxops._runtime.native import extension
from voxops._runtime.opaque import opaque
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.manager import CoordinateManager


@opaque
def interpolate(
    manager: CoordinateManager, key: CoordinateMapKey, features: Tensor, points: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The values [M, C] at `points`, each point's 2^D corners as rows or -1, and their weights."""
    check_tensors(points=points)
    return extension.interpolate(manager._native, manager._unwrap(key), features, points)


@opaque
def splat(
    manager: CoordinateManager, points: Tensor, features: Tensor
) -> tuple[Tensor, CoordinateMapKey]:
    """The features shared out among the corners of their points, and the map of those corners."""
    sums, key = extension.splat(manager._native, points, features)
    return sums, manager._wrap(key)


@register_fake("voxops::_weigh_corners")
def _weigh_corners(
    features: Tensor, table: Tensor, weights: Tensor, rows: int, adjoint: bool
) -> Tensor:
    return empty(features, rows if adjoint else table.shape[0], features.shape[1])
