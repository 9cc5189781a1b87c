"""Lets torch's own batch norm be exported on rows whose number depends on the data."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def _batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    """`torch.nn.functional.batch_norm`, which would ask whether there are no rows or one."""
    parameters = weight, bias, running_mean, running_var
    if training and input.dim() == 2:
        torch._check(input.shape[0] >= 2)
    elif input.dim() == 2:
        no_training = torch.ops.aten._native_batch_norm_legit_no_training
        return no_training(input, *parameters, momentum, eps)[0]
    return torch.nn.functional.batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )


class ExportableBatchNorm(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        replaced = _batch_norm if func is torch.nn.functional.batch_norm else func
        return replaced(*args, **kwargs or {})
