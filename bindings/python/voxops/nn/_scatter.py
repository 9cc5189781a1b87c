from torch import Tensor, nn

from voxops._ops.scatter import Grouping, Scattered, dynamic_scatter


class DynamicScatter(nn.Module):
    """`voxops.dynamic_scatter` with a fixed reduction."""

    def __init__(self, reduce: str = "mean") -> None:
        super().__init__()
        self.reduce = reduce

    def forward(self, features: Tensor, coords: Tensor | Grouping) -> Scattered:
        return dynamic_scatter(features, coords, self.reduce)

    def extra_repr(self) -> str:
        return f"reduce={self.reduce!r}"
