from torch import Tensor

from voxops._C._coordinates import Manager, MapKey, Region

def pool(
    manager: Manager,
    key: MapKey,
    features: Tensor,
    region: Region,
    stride: list[int],
    transposed: bool,
    expand_coordinates: bool,
    target: MapKey | None,
    reduce: str,
    with_counts: bool,
    /,
) -> tuple[Tensor, MapKey, Tensor]: ...
def global_pool(
    manager: Manager, key: MapKey, features: Tensor, reduce: str, /
) -> tuple[Tensor, MapKey]: ...
