"""The input and the explicit output rows of an operator on sparse tensors."""

from torch import Tensor

from voxops._sparse.key import CoordinateMapKey
from voxops._sparse.tensor import SparseTensor

Target = CoordinateMapKey | SparseTensor | Tensor | None


def check_sparse(x: SparseTensor) -> None:
    if not isinstance(x, SparseTensor):
        raise TypeError(f"the input must be a SparseTensor, got {type(x).__name__}")


def target_key(
    x: SparseTensor, target: Target, stride: list[int], transposed: bool
) -> CoordinateMapKey:
    manager = x.coordinate_manager
    if isinstance(target, Tensor):
        label = manager._native.scaled_stride(x.coordinate_map_key._native, stride, transposed)
        return manager.insert_and_map(target, label, "target")[0]
    if isinstance(target, SparseTensor):
        if target.coordinate_manager is not manager:
            raise ValueError("the target belongs to another coordinate manager")
        return target.coordinate_map_key
    if not isinstance(target, CoordinateMapKey):
        raise TypeError(f"the target must be a key, a SparseTensor or coordinates, got {target!r}")
    return target
