"""Gathering of rows, with or without weights."""

from collections.abc import Sequence

from torch import Tensor
from torch.library import register_fake

from voxops._runtime.arguments import accumulator_of
from voxops._runtime.fake import empty
from voxops._runtime.native import ops


def gather(
    features: Tensor, rows: Tensor, weights: Tensor | None = None, *, channels_first: bool = False
) -> Tensor:
    """Read the features of the given rows, or weighted sums of them.

    Gradients reach the features and the weights, and are summed in a fixed order.

    Args:
        features: Floating [N, C], or [B, N, C] for a batch.
        rows: int32 or int64 indices into the axis N, of any shape `[*]`, or `[B, *]` for a batch.
            One that is out of range, such as -1, is a gap. It gives zeros whatever its weight, and
            takes no part in any gradient.
        weights: Floating, in the shape of `rows`. With them, the last axis of `rows` is summed.
            Their dtype may differ from that of the features.
        channels_first: Whether the features are [B, C, N] and the result `[B, C, *]`.

    Returns:
        `[*, C]` or `[B, *, C]`, without the last axis of `rows` if there are weights. It is
        contiguous, and has the dtype of the features.

    Waits for the device:
        No.

    Examples:
        >>> features, rows = torch.tensor([[1.0], [2], [4]]), torch.tensor([[2, 0], [1, -1]])
        >>> voxops.gather(features, rows).tolist()
        [[[4.0], [1.0]], [[2.0], [0.0]]]
        >>> voxops.gather(features, rows, torch.full((2, 2), 0.5)).tolist()
        [[2.5], [1.0]]
    """
    gathered: Tensor = ops.gather.default(features, rows, weights, channels_first)
    return gathered


@register_fake("voxops::gather")
def _gather(
    features: Tensor, rows: Tensor, weights: Tensor | None = None, channels_first: bool = False
) -> Tensor:
    shape = list(rows.shape if weights is None else rows.shape[:-1])
    shape.insert(1 if channels_first else len(shape), features.shape[1 if channels_first else -1])
    return empty(features, *shape)


@register_fake("voxops::_gather_backward")
def _gather_backward(
    grad: Tensor,
    rows: Tensor,
    weights: Tensor | None,
    sources: Tensor,
    order: Tensor,
    offsets: Tensor,
    shape: Sequence[int],
    channels_first: bool,
) -> Tensor:
    return empty(grad, *shape)


@register_fake("voxops::_gather_weight_gradient")
def _gather_weight_gradient(
    grad: Tensor, features: Tensor, rows: Tensor, channels_first: bool
) -> Tensor:
    return empty(features, *rows.shape, dtype=accumulator_of(features.dtype))
