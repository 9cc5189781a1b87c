from torch import Tensor

from voxops._C._coordinates import Manager, MapKey

def interpolate(
    manager: Manager, key: MapKey, features: Tensor, points: Tensor, /
) -> tuple[Tensor, Tensor, Tensor]: ...
def splat(manager: Manager, points: Tensor, features: Tensor, /) -> tuple[Tensor, MapKey]: ...
