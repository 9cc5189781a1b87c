"""The fake rules of the moves between rows and a dense grid, on which each `dense()` is built."""

from collections.abc import Sequence

from torch import Tensor
from torch.library import register_fake

from voxops._runtime.fake import empty


@register_fake("voxops::_to_dense")
def _to_dense(
    features: Tensor,
    coords: Tensor,
    low: Sequence[int],
    step: Sequence[int],
    size: Sequence[int],
    channels_first: bool,
) -> Tensor:
    shape = list(size)
    shape.insert(1 if channels_first else len(shape), features.shape[1])
    return empty(features, *shape)


@register_fake("voxops::_from_dense")
def _from_dense(
    dense: Tensor, coords: Tensor, low: Sequence[int], step: Sequence[int], channels_first: bool
) -> Tensor:
    return empty(dense, coords.shape[0], dense.shape[1 if channels_first else -1])
