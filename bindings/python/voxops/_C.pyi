from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import torch
from torch import Tensor

MAX_CHANNELS: int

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
def load_backend_for(name_or_path: str, device: torch.device, /) -> Backend: ...
def serves_any_device(name: str, /) -> bool: ...
def slots_filled_by(name: str, /) -> list[tuple[str, str]]: ...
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
def masked_im2col_forward(
    im: Tensor,
    mask_h_idx: Tensor,
    mask_w_idx: Tensor,
    col: Tensor,
    kernel_h: int,
    kernel_w: int,
    pad_h: int,
    pad_w: int,
) -> None: ...
def masked_col2im_forward(
    col: Tensor,
    mask_h_idx: Tensor,
    mask_w_idx: Tensor,
    im: Tensor,
    height: int,
    width: int,
    channels: int,
) -> None: ...
def convolution_path(weight: Tensor, groups: int, /) -> str: ...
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
    /,
) -> Tensor | None: ...

class MapKey:
    tensor_stride: list[int]
    id: str
    def __init__(self, tensor_stride: list[int], id: str, /) -> None: ...

class Region:
    @staticmethod
    def cube(size: list[int], dilation: list[int], /) -> Region: ...
    @staticmethod
    def cross(size: list[int], dilation: list[int], /) -> Region: ...
    @staticmethod
    def custom(steps: list[list[int]], dilation: list[int], /) -> Region: ...
    def volume(self, dimension: int, /) -> int: ...
    def offsets(self, spacing: list[int], /) -> list[int]: ...
    def tiles(self, stride: list[int], /) -> bool: ...

def per_axis(name: str, values: list[int], dimension: int, /) -> list[int]: ...

_Record: TypeAlias = tuple[list[int], str, Tensor, int, int]

class Manager:
    @staticmethod
    def restore(dimension: int, records: list[_Record], /) -> Manager: ...
    def records(self) -> list[_Record]: ...
    def coordinates(self, key: MapKey, /) -> Tensor: ...
    def insert(
        self, coords: Tensor, stride: list[int], id: str, /
    ) -> tuple[MapKey, Tensor, Tensor]: ...
    def stride(self, key: MapKey, stride: list[int], id: str, /) -> MapKey: ...
    def scaled_stride(self, key: MapKey, stride: list[int], transposed: bool, /) -> list[int]: ...
    def expand(
        self, key: MapKey, region: Region, stride: list[int], transposed: bool, /
    ) -> MapKey: ...
    def origin(self, key: MapKey | None, /) -> MapKey: ...
    def unite(self, keys: list[MapKey], /) -> tuple[MapKey, list[Tensor]]: ...
    def prune(self, key: MapKey, mask: Tensor, /) -> tuple[MapKey, Tensor]: ...
    def kernel_map(
        self, fine: MapKey, coarse: MapKey, region: Region, reversed: bool, /
    ) -> Tensor: ...
    def locate(self, key: MapKey, coords: Tensor, /) -> Tensor: ...
    def pool(
        self,
        key: MapKey,
        features: Tensor,
        region: Region,
        stride: list[int],
        reduce: str,
        target: MapKey | None,
        transposed: bool,
        expand: bool,
        with_counts: bool,
        /,
    ) -> tuple[Tensor, MapKey, Tensor]: ...
    def convolve(
        self,
        key: MapKey,
        features: Tensor,
        weight: Tensor,
        region: Region,
        stride: list[int],
        groups: int,
        target: MapKey | None,
        transposed: bool,
        expand: bool,
        bias: Tensor | None,
        residual: Tensor | None,
        relu: bool,
        /,
    ) -> tuple[Tensor, MapKey | None]: ...
    def global_pool(
        self, key: MapKey, features: Tensor, reduce: str, /
    ) -> tuple[Tensor, MapKey]: ...
    def broadcast(self, key: MapKey, origin: MapKey, summary: Tensor, /) -> Tensor: ...
    def instance_norm(self, key: MapKey, features: Tensor, eps: float, /) -> Tensor: ...
    def interpolate(
        self, key: MapKey, features: Tensor, points: Tensor, /
    ) -> tuple[Tensor, Tensor, Tensor]: ...
    def splat(self, points: Tensor, features: Tensor, /) -> tuple[Tensor, MapKey]: ...
