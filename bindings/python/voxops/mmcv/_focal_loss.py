import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from voxops._runtime.arguments import check_tensors, widened


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    gamma: float = 2.0,
    alpha: float = 0.25,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The focal loss of one binary classifier for each class.

    Args:
        input: Floating logits [N, C].
        target: int32 or int64 [N]: each row's class. One outside [0, C) is background.
        gamma: A term is scaled by the probability of the wrong answer, to this power.
        alpha: The weight of a row's own class. The other classes get 1 - alpha.
        weight: [C]: scales a whole row by its class. Background keeps the scale 1.
        reduction: 'none' gives [N, C], 'sum' their sum, and 'mean' that sum over N.
    """
    _check(input, target, weight, reduction)
    is_own = target[:, None] == torch.arange(input.shape[1], device=input.device)
    logits = widened(input)
    margin = torch.where(is_own, logits, -logits)
    # In logarithms, neither the loss nor its gradient overflows or saturates at a large logit.
    loss = -logsigmoid(margin) * (gamma * logsigmoid(-margin)).exp()
    loss = torch.where(is_own, alpha * loss, (1 - alpha) * loss)
    if weight is not None:
        loss = loss * torch.where(is_own, weight, 1).prod(1, keepdim=True)
    if reduction != "none":
        loss = loss.sum() / (max(len(input), 1) if reduction == "mean" else 1)
    return loss.to(input.dtype)


def _check(input: Tensor, target: Tensor, weight: Tensor | None, reduction: str) -> None:
    check_tensors({"weight": weight}, input=input, target=target)
    if input.dim() != 2 or not input.is_floating_point():
        raise ValueError(f"input must be floating [N, C], got {input.dtype} {list(input.shape)}")
    rows, classes = input.shape
    if target.shape != (rows,) or target.dtype not in (torch.int32, torch.int64):
        raise ValueError(
            f"target must be int32 or int64 [{rows}], got {target.dtype} {list(target.shape)}"
        )
    if weight is not None and weight.shape != (classes,):
        raise ValueError(f"weight must have shape [{classes}], got {list(weight.shape)}")
    if reduction not in ("none", "mean", "sum"):
        raise ValueError(f"reduction must be 'none', 'mean' or 'sum', got {reduction!r}")
