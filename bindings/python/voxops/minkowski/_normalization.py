from voxops import nn
from voxops.minkowski._base import MinkowskiModuleBase


class MinkowskiBatchNorm(nn.BatchNorm):
    """`voxops.nn.BatchNorm`."""


class MinkowskiSyncBatchNorm(nn.SyncBatchNorm, MinkowskiBatchNorm):
    """`voxops.nn.SyncBatchNorm`."""


class MinkowskiInstanceNorm(nn.InstanceNorm, MinkowskiModuleBase):
    """`voxops.nn.InstanceNorm`."""


class MinkowskiStableInstanceNorm(nn.InstanceNorm, MinkowskiModuleBase):
    """`voxops.nn.InstanceNorm` with an eps of 1e-6."""

    def __init__(self, num_features: int) -> None:
        super().__init__(num_features, eps=1e-6)
