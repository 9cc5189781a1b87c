from torch import nn

from voxops._ops.quantize import Arrays, Quantized, quantize
from voxops._runtime.arguments import Floats, as_floats


class Quantization(nn.Module):
    """Applies `voxops.quantize` with fixed settings.

    Args:
        voxel_size: The side of a cell: one number, or one for each axis.
        reduce: "first", "sum", "mean" or "max", for the features of a voxel's points.
        ignore_label: The label of a voxel whose points disagree.

    Call:
        It takes `points` [N, D], and optionally `features` [N, ...] and `labels` [N], or a list of
        each for a batch. It returns a `Quantized`.

    Waits for the device:
        Once, to learn the number of voxels.

    Examples:
        >>> voxops.nn.Quantization(0.5)(torch.tensor([[0.4], [-0.5], [0.1]])).coords.tolist()
        [[0], [-1]]
    """

    def __init__(
        self, voxel_size: Floats = 1.0, *, reduce: str = "first", ignore_label: int = -100
    ) -> None:
        super().__init__()
        self.voxel_size = as_floats("voxel_size", voxel_size)
        self.reduce = reduce
        self.ignore_label = ignore_label

    def forward(
        self, points: Arrays, features: Arrays | None = None, labels: Arrays | None = None
    ) -> Quantized:
        return quantize(
            points,
            self.voxel_size,
            features=features,
            labels=labels,
            reduce=self.reduce,
            ignore_label=self.ignore_label,
        )

    def extra_repr(self) -> str:
        return (
            f"voxel_size={self.voxel_size}, reduce={self.reduce!r}, "
            f"ignore_label={self.ignore_label}"
        )
