from torch import Tensor

from voxops._C._coordinates import Manager, MapKey

def instance_norm(
    manager: Manager,
    key: MapKey,
    features: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    /,
) -> Tensor: ...
def try_batch_norm(
    features: Tensor,
    weight: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    batches: Tensor,
    training: bool,
    momentum: float,
    eps: float,
    residual: Tensor | None,
    relu: bool,
    /,
) -> Tensor | None: ...
