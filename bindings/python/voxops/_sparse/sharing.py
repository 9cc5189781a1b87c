"""Whether tensors that are given no manager each get their own, or all share one."""

from enum import Enum
from typing import cast

from torch import Tensor

from voxops._sparse.manager import CoordinateManager


class SparseTensorOperationMode(Enum):
    SEPARATE_COORDINATE_MANAGER = 0
    SHARE_COORDINATE_MANAGER = 1


_mode = SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
_shared: CoordinateManager | None = None


def set_sparse_tensor_operation_mode(operation_mode: SparseTensorOperationMode) -> None:
    global _mode
    _mode = SparseTensorOperationMode(operation_mode)


def sparse_tensor_operation_mode() -> SparseTensorOperationMode:
    return _mode


def global_coordinate_manager() -> CoordinateManager | None:
    return _shared


def set_global_coordinate_manager(coordinate_manager: CoordinateManager | None) -> None:
    global _shared
    _shared = coordinate_manager


def clear_global_coordinate_manager() -> None:
    """Drop the shared manager, and the maps that it keeps."""
    set_global_coordinate_manager(None)


def default_manager(coordinates: Tensor) -> CoordinateManager:
    dimension = int(coordinates.shape[1]) - 1
    if _mode is SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER:
        return CoordinateManager(dimension)
    if tracer := getattr(coordinates, "fake_mode", None):
        # A trace shares a manager of its own, which ends with it and never meets real tensors.
        return cast(
            CoordinateManager,
            vars(tracer).setdefault("voxops_manager", CoordinateManager(dimension)),
        )
    manager = _shared or CoordinateManager(dimension)
    set_global_coordinate_manager(manager)
    return manager
