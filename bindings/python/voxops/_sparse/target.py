"""The input, the window and the explicit output rows of an operator on sparse tensors."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from voxops._runtime.native import extension
from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.tensor import SparseTensor

Target = CoordinateMapKey | SparseTensor | Tensor | None


class Window(NamedTuple):
    """How a convolution or a pooling moves over its input."""

    region: extension.Region
    stride: list[int]
    transposed: bool = False
    expand_coordinates: bool = False


def check_sparse(x: SparseTensor) -> None:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"the input must be a SparseTensor, got {type(x).__name__}")


def wrong_dimension(dimension: int, x: SparseTensor) -> str:
    return (
        f"the layer's dimension is {dimension}, so the input's coordinates must have "
        f"{1 + dimension} columns, got {1 + x.D}. The first column is the sample, "
        "which is 0 for a single cloud."
    )


def check_one_manager(tensors: Sequence[SparseTensor]) -> None:
    for x in tensors:
        check_sparse(x)
        if x.coordinate_manager is not tensors[0].coordinate_manager:
            raise ValueError("the sparse tensors must share a coordinate_manager")


def target_key(x: SparseTensor, target: Target, window: Window) -> extension.MapKey:
    manager, key = x.coordinate_manager, x.coordinate_map_key._native
    if isinstance(target, Tensor):
        label = manager._native.scaled_stride(key, window.stride, window.transposed)
        return manager._native.insert_target(key, target, label)
    return given_key(x, target)


def given_key(x: SparseTensor, target: object) -> extension.MapKey:
    """The key of a target that is a map already."""
    manager = x.coordinate_manager
    if isinstance(target, SparseTensor):
        if target.coordinate_manager is not manager:
            raise ValueError("the target belongs to another coordinate manager")
        return target.coordinate_map_key._native
    if not isinstance(target, CoordinateMapKey):
        raise TypeError(f"the target must be a key, a SparseTensor or coordinates, got {target!r}")
    return manager._unwrap(target)
