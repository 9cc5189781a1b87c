"""mmcv's gathers, whose features have channels first. An index out of range gives zeros."""

import torch
from torch import Tensor

from voxops._ops.gather import gather
from voxops._runtime.arguments import check_tensor
from voxops.mmcv._stacks import rows_of_stack


def _check_rank(name: str, tensor: Tensor, *axes: str) -> None:
    check_tensor(name, tensor)
    if tensor.dim() != len(axes):
        raise ValueError(f"{name} must have shape [{', '.join(axes)}], got {list(tensor.shape)}")


def _check_indices(name: str, indices: Tensor, *axes: str) -> None:
    _check_rank(name, indices, *axes)
    if indices.dtype not in (torch.int32, torch.int64):
        raise TypeError(f"{name} must be int32 or int64, got {indices.dtype}")


def gather_points(features: Tensor, indices: Tensor) -> Tensor:
    """[B, C, M]: the `features` [B, C, N] at `indices` [B, M]."""
    _check_indices("indices", indices, "B", "M")
    return gather(features, indices, channels_first=True)


def grouping_operation(
    features: Tensor,
    indices: Tensor,
    features_batch_cnt: Tensor | None = None,
    indices_batch_cnt: Tensor | None = None,
) -> Tensor:
    """[B, C, M, K]: the `features` [B, C, N] at `indices` [B, M, K].

    With both counts [B] the samples are stacked. Then `features` [N, C] and `indices` [M, K], which
    count from their sample's start, give [M, C, K]. A single sample is taken to hold all the rows.
    """
    if features_batch_cnt is None and indices_batch_cnt is None:
        _check_indices("indices", indices, "B", "M", "K")
        return gather(features, indices, channels_first=True)

    if features_batch_cnt is None or indices_batch_cnt is None:
        raise ValueError("features_batch_cnt and indices_batch_cnt must be given together")
    _check_rank("features", features, "N", "C")
    _check_indices("indices", indices, "M", "K")
    rows = rows_of_stack(indices, features_batch_cnt, indices_batch_cnt)
    return gather(features, rows).transpose(1, 2).contiguous()


def three_interpolate(features: Tensor, indices: Tensor, weight: Tensor) -> Tensor:
    """[B, C, N]: sums of the `features` [B, C, M] at `indices` [B, N, 3], by `weight` [B, N, 3]."""
    _check_indices("indices", indices, "B", "N", "3")
    _check_rank("weight", weight, "B", "N", "3")
    return gather(features, indices, weight, channels_first=True)


def assign_score_withk(
    scores: Tensor,
    point_features: Tensor,
    center_features: Tensor,
    knn_idx: Tensor,
    aggregate: str = "sum",
) -> Tensor:
    """PAConv's kernels: each neighbour's features less its centre's, summed over S weight banks.

    `scores` [B, M, K, S], both features [B, N, S, O] and `knn_idx` [B, M, K] give [B, O, M, K]. A
    centre is the first of its neighbours. As in mmcv, every `aggregate` gives the sum.
    """
    if aggregate not in ("sum", "avg", "max"):
        raise ValueError(f"aggregate must be 'sum', 'avg' or 'max', got {aggregate!r}")
    _check_rank("scores", scores, "B", "M", "K", "S")
    _check_rank("point_features", point_features, "B", "N", "S", "O")
    _check_rank("center_features", center_features, "B", "N", "S", "O")
    _check_indices("knn_idx", knn_idx, "B", "M", "K")
    points, banks = point_features.shape[1:3]
    if center_features.shape != point_features.shape or scores.shape != (*knn_idx.shape, banks):
        shapes = [list(x.shape) for x in (scores, point_features, center_features, knn_idx)]
        raise ValueError(
            "scores, point_features, center_features and knn_idx must be [B, M, K, S], "
            f"[B, N, S, O] twice, and [B, M, K], got {shapes}"
        )

    def scored(features: Tensor, indices: Tensor) -> Tensor:
        """Each bank of each point is a row, and a negative index gives negative rows."""
        rows = indices.unsqueeze(3) * banks + torch.arange(banks, device=indices.device).int()
        return gather(features.flatten(1, 2), rows, scores)

    is_present = (knn_idx >= 0) & (knn_idx < points)
    neighbours = knn_idx.where(is_present, -1).int()
    centres = neighbours[..., :1].where(is_present, -1)
    differences = scored(point_features, neighbours) - scored(center_features, centres)
    return differences.movedim(3, 1).contiguous()
