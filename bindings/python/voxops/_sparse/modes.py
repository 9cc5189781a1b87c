"""The enumerations of sparse tensors."""

from enum import Enum

from voxops._runtime.arguments import Array, Ints
from voxops._sparse.region import KernelRegion


class QuantizationMode(Enum):
    """Says what happens to the features of points that share a voxel.

    The names are MinkowskiEngine's.

    Attributes:
        RANDOM_SUBSAMPLE: The features of the first point are kept. Nothing is random here.
        UNWEIGHTED_AVERAGE: Their mean is taken.
        UNWEIGHTED_SUM: Their sum is taken.
        NO_QUANTIZATION: It is an error for two points to share a voxel.
        MAX_POOL: Their maximum is taken.
        SPLAT_LINEAR_INTERPOLATION: It marks the result of `TensorField.splat`, and otherwise acts
            as `NO_QUANTIZATION`.

    Examples:
        >>> features, coords = torch.tensor([[1.0], [5]]), torch.tensor([[0, 2], [0, 2]])
        >>> mode = voxops.QuantizationMode.UNWEIGHTED_SUM
        >>> voxops.SparseTensor(features, coords, quantization_mode=mode).F.tolist()
        [[6.0]]
    """

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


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
