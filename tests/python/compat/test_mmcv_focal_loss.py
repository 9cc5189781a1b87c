import math

import pytest
import torch

from voxops.mmcv import sigmoid_focal_loss


def term(logit, is_own, gamma, alpha):
    probability = 1 / (1 + math.exp(-logit))
    if is_own:
        return -alpha * (1 - probability) ** gamma * math.log(probability)
    return -(1 - alpha) * probability**gamma * math.log(1 - probability)


@pytest.mark.parametrize("gamma", [0, 0.5, 2])
@pytest.mark.parametrize("weights", [None, [2.0, 0.0, 0.5]])
def test_it_follows_the_definition(gamma, weights, device):
    logits, classes = torch.randn(5, 3, dtype=torch.float64), [0, 2, 3, -1, 1]
    scales = [weights[own] if weights and 0 <= own < 3 else 1 for own in classes]
    terms = [
        [scale * term(logit, column == own, gamma, 0.3) for column, logit in enumerate(row)]
        for row, own, scale in zip(logits.tolist(), classes, scales, strict=True)
    ]
    want = torch.tensor(terms, dtype=torch.float64)
    target = torch.tensor(classes, device=device)
    weight = torch.tensor(weights, device=device) if weights else None
    for reduction, reduced in {"none": want, "sum": want.sum(), "mean": want.sum() / 5}.items():
        got = sigmoid_focal_loss(logits.to(device), target, gamma, 0.3, weight, reduction)
        torch.testing.assert_close(got.cpu(), reduced)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_large_logits_keep_their_gradient(dtype, device):
    logits = torch.tensor([[-400, 400], [400, -400]], dtype=dtype, device=device).requires_grad_()
    loss = sigmoid_focal_loss(logits, torch.tensor([0, 0], device=device), 0.5, reduction="sum")
    loss.backward()
    assert (loss.item(), loss.dtype, logits.grad.tolist()) == (400, dtype, [[-0.25, 0.75], [0, 0]])


def test_the_mean_of_no_rows_is_zero():
    assert sigmoid_focal_loss(torch.zeros(0, 3), torch.zeros(0, dtype=torch.int64)).item() == 0


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("input", torch.zeros(2)),
        ("target", torch.zeros(2)),
        ("target", torch.zeros(3, dtype=torch.int64)),
        ("weight", torch.ones(2)),
        ("reduction", "max"),
    ],
)
def test_an_error_names_the_argument(name, value):
    valid = {"input": torch.zeros(2, 3), "target": torch.zeros(2, dtype=torch.int64)}
    with pytest.raises(ValueError, match=f"^{name} must"):
        sigmoid_focal_loss(**{**valid, name: value})
