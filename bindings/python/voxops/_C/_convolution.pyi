from torch import Tensor

from voxops._C._coordinates import Manager, MapKey, _Window

MAX_CHANNELS: int

def convolution_path(weight: Tensor, groups: int, /) -> str: ...
def convolve(
    manager: Manager,
    key: MapKey,
    features: Tensor,
    weight: Tensor,
    *,
    window: _Window,
    target: MapKey | None,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
) -> tuple[Tensor, MapKey | None]: ...
