"""Batch norm over the rows of all ranks. It needs only all-reduce, so it works on any device."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from voxops._runtime.arguments import accumulator_of, widened
from voxops.nn._normalization import BatchNorm, BatchNorm1d


def _moments(rows: Tensor, group: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The count, mean and biased variance of the rows of all ranks, in float64."""
    sums = rows.new_zeros(3, rows.shape[1], dtype=torch.float64)
    if len(rows) > 0:
        variance, mean = (
            moment.double() for moment in torch.var_mean(widened(rows), 0, correction=0)
        )
        sums = len(rows) * torch.stack([torch.ones_like(mean), mean, variance + mean * mean])
    dist.all_reduce(sums, group=group)
    mean, square = sums[1:] / sums[0].clamp_min(1)
    return sums[0], mean, (square - mean * mean).clamp_min(0)


class _Normalize(torch.autograd.Function):
    """Its gradient accounts for how every rank's rows move the statistics."""

    @staticmethod
    def forward(
        ctx: Any,
        rows: Tensor,
        weight: Tensor,
        bias: Tensor,
        count: Tensor,
        mean: Tensor,
        scale: Tensor,
        group: Any,
    ) -> Tensor:
        ctx.group = group
        ctx.save_for_backward(rows, weight, count, mean, scale)
        return torch.addcmul(bias, rows - mean, scale * weight).to(rows.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        rows, weight, count, mean, scale = ctx.saved_tensors
        normal, grad = (rows - mean) * scale, widened(grad)
        of_bias, of_weight = grad.sum(0), (grad * normal).sum(0)
        sums = torch.stack([of_bias, of_weight])
        dist.all_reduce(sums, group=ctx.group)
        shift, slope = sums / count.clamp_min(1).to(sums.dtype)
        of_rows = (grad - shift - normal * slope) * (scale * weight)
        return of_rows, of_weight, of_bias, None, None, None, None


class SyncBatchNorm1d(BatchNorm1d):
    """An `nn.BatchNorm1d` that, in distributed training, uses the statistics of all ranks.

    It has the arguments and the state dict of `torch.nn.BatchNorm1d`, and works on any device.
    Every rank must call it, with no rows if it has none. Across ranks it has first derivatives
    only.

    Attributes:
        process_group: The ranks that share their statistics, or None for all.

    Call:
        It takes a plain tensor `input` [N, C], and returns [N, C].

    Waits for the device:
        Across ranks, only as far as the process group's all-reduce does. Otherwise it is an
        `nn.BatchNorm1d`.

    Examples:
        >>> voxops.nn.SyncBatchNorm1d(1)(torch.tensor([[1.0], [5]])).round().tolist()
        [[-1.0], [1.0]]
    """

    process_group: Any = None

    def forward(self, input: Tensor) -> Tensor:
        group = self.process_group
        in_group = dist.is_available() and dist.is_initialized() and dist.get_world_size(group) > 1
        if not (self.training and in_group):
            return super().forward(input)
        if input.dim() != 2 or input.shape[1] != self.num_features:
            raise ValueError(f"the input must be [N, {self.num_features}], got {list(input.shape)}")
        count, mean, variance = _moments(input.detach(), group)
        if self.track_running_stats:
            self._track(count, mean, variance)
        wide = accumulator_of(input.dtype)
        scale, mean = (variance + self.eps).rsqrt().to(wide), mean.to(wide)
        affine = (
            (self.weight, self.bias)
            if self.affine
            else (torch.ones_like(mean), torch.zeros_like(mean))
        )
        output: Tensor = _Normalize.apply(input, *affine, count, mean, scale, group)
        return output

    def _track(self, count: Tensor, mean: Tensor, variance: Tensor) -> None:
        """Moves the running statistics towards this batch's, without waiting for the device."""
        statistics: tuple[Any, Any] = self.running_mean, self.running_var
        batches: Any = self.num_batches_tracked
        batches.add_(1)
        momentum = 1 / batches if self.momentum is None else self.momentum
        share = momentum * (count > 1).to(mean.dtype)  # Fewer rows have no variance.
        unbiased = variance * count / (count - 1).clamp_min(1)
        for running, value in zip(statistics, (mean, unbiased), strict=True):
            running.copy_(running + share * (value - running))


class SyncBatchNorm(BatchNorm):
    """An `nn.BatchNorm` that, in distributed training, uses the statistics of all ranks.

    Its child `bn` is an `nn.SyncBatchNorm1d`, and its state dict is that of `nn.BatchNorm`.

    Args:
        num_features: The number of channels C.
        eps: It is added to the variance before the square root is taken.
        momentum: The share of each batch in the running statistics, or None for their plain mean.
        affine: Whether to learn a scale and a shift [C].
        track_running_stats: Whether to keep running statistics, for eval mode.
        process_group: The ranks that share their statistics, or None for all.

    Call:
        It takes a sparse tensor or a field `input` with features [N, C], and returns one of the
        same kind on the same rows. Every rank must call it, with no rows if it has none.

    Waits for the device:
        As `nn.SyncBatchNorm1d` does.

    Examples:
        >>> model = torch.nn.Sequential(voxops.nn.BatchNorm(4))
        >>> model = voxops.nn.SyncBatchNorm.convert_sync_batchnorm(model)
        >>> isinstance(model[0], voxops.nn.SyncBatchNorm)
        True
    """

    _inner = SyncBatchNorm1d

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats)
        self.bn.process_group = process_group

    @classmethod
    def convert_sync_batchnorm(cls, module: nn.Module, process_group: Any = None) -> nn.Module:
        """Replace every `nn.BatchNorm` in `module` by this class, and return the module.

        The new layers keep the parameters and the buffers, and share their statistics within
        `process_group`.
        """
        if not isinstance(module, BatchNorm):
            # `named_children` would give a layer that is used twice under its first name only.
            for name, child in list(module._modules.items()):
                if child is not None:
                    module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
            return module
        old = module.bn
        new = cls(
            old.num_features,
            old.eps,
            old.momentum,
            old.affine,
            old.track_running_stats,
            process_group,
        )
        for name, tensor in [*old.named_parameters(), *old.named_buffers()]:
            setattr(new.bn, name, tensor)
        new.training, new.bn.training = module.training, old.training
        return new
