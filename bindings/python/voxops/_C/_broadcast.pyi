from torch import Tensor

from voxops._C._coordinates import Manager, MapKey

def broadcast(manager: Manager, key: MapKey, origin: MapKey, summary: Tensor, /) -> Tensor: ...
