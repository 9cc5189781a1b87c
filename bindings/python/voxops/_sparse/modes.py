"""The enumerations of sparse tensors."""

from enum import Enum

from voxops._runtime.arguments import Array, Ints
from voxops._sparse.region import KernelRegion


class QuantizationMode(Enum):
    """What happens to the features of points that share a voxel."""

    RANDOM_SUBSAMPLE = 0
    """The first point's are kept."""
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    """No two points may share one."""
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5
    """As NO_QUANTIZATION."""


class NumberedEnum(Enum):
    """As in MinkowskiEngine's compiled enumerations, `int` gives a member's number."""

    def __index__(self) -> int:
        return int(self.value)


class RegionType(NumberedEnum):
    HYPER_CUBE = 0
    HYPER_CROSS = 1
    CUSTOM = 2

    def _region(self, size: Ints, dilation: Ints, offsets: Array | None) -> KernelRegion:
        if self is RegionType.CUSTOM:
            return KernelRegion.custom([] if offsets is None else offsets, dilation)
        make = KernelRegion.cross if self is RegionType.HYPER_CROSS else KernelRegion.cube
        return make(size, dilation)
