from torch import Tensor

from voxops._C._coordinates import Manager, MapKey, Region

MAX_CHANNELS: int

def convolution_path(weight: Tensor, groups: int, /) -> str: ...
def convolve_along(
    manager: Manager,
    input: MapKey,
    output: MapKey,
    region: Region,
    transposed: bool,
    is_shared: bool,
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    norm: tuple[Tensor, Tensor, Tensor | None, Tensor | None, float] | None,
    residual: Tensor | None,
    relu: bool,
    /,
) -> Tensor: ...
def convolve(
    manager: Manager,
    key: MapKey,
    features: Tensor,
    weight: Tensor,
    region: Region,
    stride: list[int],
    transposed: bool,
    expand_coordinates: bool,
    target: MapKey | None,
    groups: int,
    bias: Tensor | None,
    residual: Tensor | None,
    relu: bool,
    /,
) -> tuple[Tensor, MapKey | None]: ...
