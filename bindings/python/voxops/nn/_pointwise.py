from torch import nn

from voxops._sparse.base import RowsT, check_feature_rows


class Pointwise(nn.Module):
    """Applies a torch module to the features of a sparse tensor or a field.

    Args:
        module: It takes [N, C], and returns a matrix with the same N rows.

    Call:
        It takes a sparse tensor or a field `input`, and returns one of the same kind on the same
        rows.

    Waits for the device:
        Only if the module does.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(3, 4), torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> voxops.nn.Pointwise(torch.nn.GLU())(x).shape
        torch.Size([3, 2])
    """

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, input: RowsT) -> RowsT:
        check_feature_rows(input)
        return input.with_features(self.module(input._F))


class ReLU(nn.Module):
    """Applies `torch.nn.ReLU` to the features of a sparse tensor or a field.

    Args:
        inplace: Whether to overwrite the input's features.

    Call:
        It takes a sparse tensor or a field `input` with features [N, C], and returns one of the
        same kind on the same rows.

    Waits for the device:
        No.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[-1.0, 2]]), torch.tensor([[0, 0]]))
        >>> voxops.nn.ReLU()(x).F.tolist()
        [[0.0, 2.0]]
    """

    def __init__(self, inplace: bool = False) -> None:
        super().__init__()
        self.inplace = inplace

    def forward(self, input: RowsT) -> RowsT:
        check_feature_rows(input)
        return input._sibling(input._F.relu_() if self.inplace else input._F.relu())


class Linear(nn.Module):
    """Applies its child `linear`, a `torch.nn.Linear`, to each row of the features.

    Args:
        in_features: The number of channels of the input.
        out_features: The number of channels of the output.
        bias: Whether to learn a bias.

    Call:
        It takes a sparse tensor or a field `input` with features [N, in_features], and returns one
        of the same kind with features [N, out_features].

    Waits for the device:
        No.

    Examples:
        >>> x = voxops.SparseTensor(torch.ones(3, 4), torch.tensor([[0, 0], [0, 1], [0, 5]]))
        >>> voxops.nn.Linear(4, 10)(x).shape
        torch.Size([3, 10])
    """

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        super().__init__()
        self.linear = nn.Linear(in_features, out_features, bias)

    def forward(self, input: RowsT) -> RowsT:
        check_feature_rows(input)
        return input._sibling(self.linear(input._F))
