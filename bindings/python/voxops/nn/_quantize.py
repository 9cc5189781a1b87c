from torch import nn

from voxops._ops.quantize import Arrays, Quantized, quantize
from voxops._runtime.arguments import Floats, as_floats


class Quantization(nn.Module):
    """`voxops.quantize` with fixed settings."""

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
