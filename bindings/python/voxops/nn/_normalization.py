from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch._subclasses import FakeTensor
from torch.compiler import is_dynamo_compiling

from voxops._ops.normalization import scaled_instance_norm
from voxops._runtime.batch_norm_export import ExportableBatchNorm
from voxops._runtime.modules import is_unobserved
from voxops._runtime.native import extension
from voxops._sparse.base import RowsT, check_feature_rows
from voxops._sparse.target import check_sparse
from voxops._sparse.tensor import SparseTensor

_PLAIN_TENSORS = frozenset({Tensor, nn.Parameter})


def _is_exported() -> bool:
    """ONNX does not count, since it has torch's batch norm and not ours."""
    return torch.compiler.is_exporting() and not torch.onnx.is_in_onnx_export()


def _is_exported_with(tensors: tuple[object, ...]) -> bool:
    return _is_exported() and {*_PLAIN_TENSORS, FakeTensor}.issuperset(map(type, tensors))


def normalize(
    norm: nn.BatchNorm1d, input: Tensor, relu: bool = False, residual: Tensor | None = None
) -> Tensor:
    """torch's `BatchNorm1d.forward`, and with `relu` that of its sum with the residual. On a GPU a
    training step takes one kernel each way for [N, C]."""
    if not is_dynamo_compiling() and norm.track_running_stats and norm.momentum is not None:
        # As attributes of a module these are slow to find. A parametrized one is absent here.
        parameter, buffer = norm._parameters.get, norm._buffers.get
        tensors: tuple[Any, Any, Any, Any, Any, Any] = (
            input,
            parameter("weight"),
            parameter("bias"),
            buffer("running_mean"),
            buffer("running_var"),
            buffer("num_batches_tracked"),
        )
        read = tensors if residual is None else (*tensors, residual)
        if _PLAIN_TENSORS.issuperset(map(type, read)) or _is_exported_with(read):
            settings = norm.training, norm.momentum, norm.eps
            output = extension.try_batch_norm(*tensors, *settings, residual, relu)
            if output is not None:
                return output
    with ExportableBatchNorm() if not is_dynamo_compiling() and _is_exported() else nullcontext():
        output = nn.BatchNorm1d.forward(norm, input)
    if residual is not None:
        output += residual
    return output.relu_() if relu else output


class BatchNorm1d(nn.BatchNorm1d):
    """A `torch.nn.BatchNorm1d` that, on a GPU, normalises [N, C] in one kernel each way.

    It has the arguments and the state dict of torch's. For a sparse tensor, use `nn.BatchNorm`.

    Call:
        It takes a plain tensor `input` [N, C], or any other that torch's takes, and returns a
        tensor of the same shape.

    Waits for the device:
        No, unless it trains with a `momentum` of None, for which torch reads the count of batches.

    Examples:
        >>> voxops.nn.BatchNorm1d(1)(torch.tensor([[1.0], [5]])).round().tolist()
        [[-1.0], [1.0]]
    """

    def forward(self, input: Tensor) -> Tensor:
        return normalize(self, input)


class BatchNorm(nn.Module):
    """Normalises each channel over all rows of a sparse tensor or a field, whatever their sample.

    Its parameters and statistics are those of its child `bn`, which is an `nn.BatchNorm1d`.

    Args:
        num_features: The number of channels C.
        eps: It is added to the variance before the square root is taken.
        momentum: The share of each batch in the running statistics, or None for their plain mean.
        affine: Whether to learn a scale and a shift [C].
        track_running_stats: Whether to keep running statistics, for eval mode.

    Call:
        It takes a sparse tensor or a field `input` with features [N, C], and returns one of the
        same kind on the same rows.

    Waits for the device:
        No, unless it trains with a `momentum` of None, for which torch reads the count of batches.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [5]]), torch.tensor([[0, 0], [1, 0]]))
        >>> voxops.nn.BatchNorm(1)(x).F.round().tolist()
        [[-1.0], [1.0]]
    """

    _inner: type[nn.BatchNorm1d] = BatchNorm1d

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        super().__init__()
        self.bn = self._inner(num_features, eps, momentum, affine, track_running_stats)

    def forward(self, input: RowsT) -> RowsT:
        check_feature_rows(input)
        norm: Any = self._modules["bn"]
        is_plain = type(norm) is BatchNorm1d and is_unobserved(norm)
        return input._sibling(normalize(norm, input._F) if is_plain else norm(input._F))


class InstanceNorm(nn.Module):
    """Applies `voxops.instance_norm`, and then a learned `weight` [1, C] and `bias` [1, C].

    Args:
        num_features: The number of channels C.
        eps: It is added to the variance before the square root is taken.

    Call:
        It takes a sparse tensor `input` with features [N, C], and returns one on the same rows.

    Waits for the device:
        At the first call on a map, to learn its samples.

    Examples:
        >>> x = voxops.SparseTensor(torch.tensor([[1.0], [5]]), torch.tensor([[0, 0], [0, 1]]))
        >>> voxops.nn.InstanceNorm(1)(x).F.tolist()
        [[-1.0], [1.0]]
    """

    def __init__(self, num_features: int, eps: float = 1e-8) -> None:
        super().__init__()
        self.num_features, self.eps = num_features, eps
        self.weight = nn.Parameter(torch.empty(1, num_features))
        self.bias = nn.Parameter(torch.empty(1, num_features))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set the weight to ones and the bias to zeros."""
        nn.init.ones_(self.weight)
        nn.init.zeros_(self.bias)

    def forward(self, input: SparseTensor) -> SparseTensor:
        check_sparse(input)
        if input.shape[1] != self.num_features:
            raise ValueError(
                f"the input must have {self.num_features} channels, got {input.shape[1]}"
            )
        return scaled_instance_norm(input, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}"
