from collections.abc import Sequence
from enum import Enum

from torch import Tensor

class BackendState(Enum):
    loaded = ...
    on_request = ...
    not_built = ...
    failed = ...

class Backend:
    name: str
    state: BackendState
    reason: str
    path: str
    impls: list[str]

def backends() -> list[Backend]: ...
def load_backend(name_or_path: str, /) -> Backend: ...
def record_failure(name: str, reason: str, /) -> None: ...
def impl_has_default() -> dict[str, bool]: ...
def grid_cells(voxel_size: Sequence[float], point_range: Sequence[float], /) -> list[int]: ...
def dynamic_voxelize_forward(
    points: Tensor, voxel_size: Tensor, coors_range: Tensor, coors: Tensor, NDim: int
) -> None: ...
def hard_voxelize_forward(
    points: Tensor,
    voxel_size: Tensor,
    coors_range: Tensor,
    voxels: Tensor,
    coors: Tensor,
    num_points_per_voxel: Tensor,
    voxel_num: Tensor,
    max_points: int,
    max_voxels: int,
    NDim: int,
    deterministic: bool,
) -> None: ...
def dynamic_point_to_voxel_forward(
    feats: Tensor, coors: Tensor, reduce_type: str
) -> list[Tensor]: ...
def dynamic_point_to_voxel_backward(
    grad_feats: Tensor,
    grad_reduced_feats: Tensor,
    feats: Tensor,
    reduced_feats: Tensor,
    coors_idx: Tensor,
    reduce_count: Tensor,
    reduce_type: str,
) -> None: ...
