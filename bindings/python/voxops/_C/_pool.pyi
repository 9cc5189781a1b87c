from torch import Tensor

from voxops._C._coordinates import Manager, MapKey, _Window

def pool(
    manager: Manager,
    key: MapKey,
    features: Tensor,
    *,
    window: _Window,
    target: MapKey | None,
    reduce: str,
    with_counts: bool,
) -> tuple[Tensor, MapKey, Tensor]: ...
def global_pool(
    manager: Manager, key: MapKey, features: Tensor, reduce: str, /
) -> tuple[Tensor, MapKey]: ...
