from torch import Tensor, nn

from voxops._ops import scatter
from voxops._runtime.arguments import Floats


def dynamic_scatter(
    feats: Tensor, coors: Tensor, reduce_type: str = "max"
) -> tuple[Tensor, Tensor]:
    """Reduce features over equal coordinates. Returns the voxels' features and coordinates."""
    scattered = scatter.dynamic_scatter(feats, coors, reduce_type)
    return scattered.features, scattered.coords


class DynamicScatter(nn.Module):
    """The mean or the maximum of each voxel's points. The size and the range are only stored."""

    def __init__(self, voxel_size: Floats, point_cloud_range: Floats, average_points: bool) -> None:
        super().__init__()
        self.voxel_size = voxel_size
        self.point_cloud_range = point_cloud_range
        self.average_points = average_points

    def forward_single(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        return dynamic_scatter(points, coors, "mean" if self.average_points else "max")

    def forward(self, points: Tensor, coors: Tensor) -> tuple[Tensor, Tensor]:
        # A batch column sorts like any other, so samples come out in order from one pass.
        return self.forward_single(points, coors)

    def extra_repr(self) -> str:
        return (
            f"voxel_size={self.voxel_size}, point_cloud_range={self.point_cloud_range}, "
            f"average_points={self.average_points}"
        )
