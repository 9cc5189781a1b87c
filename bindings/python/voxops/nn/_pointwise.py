from torch import nn

from voxops._sparse.base import Rows, check_feature_rows


class Pointwise(nn.Module):
    """Applies a torch module to the features of a sparse tensor or a field."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, input: Rows) -> Rows:
        check_feature_rows(input)
        return input.with_features(self.module(input._F))


class ReLU(nn.Module):
    """`torch.nn.ReLU` of the features."""

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: Rows) -> Rows:
        check_feature_rows(input)
        return input._sibling(input._F.relu_() if self.inplace else input._F.relu())


class Linear(nn.Module):
    """The `torch.nn.Linear` in `linear`, of the features."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: Rows) -> Rows:
        check_feature_rows(input)
        return input._sibling(self.linear(input._F))
