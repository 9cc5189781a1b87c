"""Lets torch's own batch norm be exported on rows whose number depends on the data."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from voxops._runtime.arguments import widened
from voxops._runtime.native import extension


def normalize_in_steps(
    rows: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor | None,
    shift: Tensor | None,
    eps: float,
) -> Tensor:
    """Batch norm by fixed statistics, in at least float32. Unlike torch's kernel for CUDA, plain
    arithmetic takes a matrix with no rows."""
    rows = (widened(rows) - mean) * (widened(variance) + eps).rsqrt()
    rows = rows if scale is None else rows * scale
    return rows if shift is None else rows + shift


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
    if training and input.dim() == 2:
        torch._check(input.shape[0] >= 2)
    elif input.dim() == 2 and running_mean is not None and running_var is not None:
        if weight is not None and bias is not None and isinstance(input.shape[0], torch.SymInt):
            # As one operator, a capture can fold it into the convolution before.
            state = weight, bias, running_mean, running_var, input.new_zeros((), dtype=torch.int64)
            output = extension.try_batch_norm(input, *state, False, momentum, eps, None, False)
            if output is not None:
                return output
        return normalize_in_steps(input, running_mean, running_var, weight, bias, eps).to(
            input.dtype
        )
    return torch.nn.functional.batch_norm(
        input, running_mean, running_var, weight, bias, training, momentum, eps
    )


class ExportableBatchNorm(TorchFunctionMode):
    """Within this mode, `_batch_norm` takes the place of torch's function."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Sequence[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        replaced = _batch_norm if func is torch.nn.functional.batch_norm else func
        return replaced(*args, **kwargs or {})
