from torch import Tensor, nn

from voxops._ops.scatter import Grouping, Scattered, dynamic_scatter


class DynamicScatter(nn.Module):
    """Applies `voxops.dynamic_scatter` with a fixed reduction.

    Args:
        reduce: "sum", "mean" or "max".

    Call:
        It takes floating `features` [N, C], and integer `coords` [N, D] or a `Grouping`. It returns
        a `Scattered`.

    Waits for the device:
        Once, to learn the number of voxels, unless it is given a `Grouping`.

    Examples:
        >>> features, coords = torch.tensor([[1.0], [2], [5]]), torch.tensor([[7], [2], [7]])
        >>> voxops.nn.DynamicScatter("max")(features, coords).features.tolist()
        [[2.0], [5.0]]
    """

    def __init__(self, reduce: str = "mean") -> None:
        super().__init__()
        self.reduce = reduce

    def forward(self, features: Tensor, coords: Tensor | Grouping) -> Scattered:
        return dynamic_scatter(features, coords, self.reduce)

    def extra_repr(self) -> str:
        return f"reduce={self.reduce!r}"
