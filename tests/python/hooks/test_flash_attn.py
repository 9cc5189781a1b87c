"""flash-attn's attention over stacked sequences, against a softmax of each in float64."""

import math

import pytest
import torch
from torch.testing import assert_close

from voxops._hooks.pointcept import flash_attn

LENGTHS = [16, 0, 5, 16, 1]
attend = flash_attn.flash_attn_varlen_qkvpacked_func


def offsets(device):
    return torch.tensor([0, *LENGTHS]).cumsum(0).int().to(device)


def by_softmax(qkv, scale, causal):
    results = []
    for sequence in qkv.double().split(LENGTHS):
        query, key, value = sequence.unbind(1)
        scores = torch.einsum("ihd,jhd->hij", query, key) * scale
        if causal:
            scores = scores + torch.full_like(scores, -math.inf).triu(1)
        results.append(torch.einsum("hij,jhd->ihd", scores.softmax(2), value))
    return torch.cat(results).to(qkv.dtype)


# On a GPU the two narrow dtypes take the flash kernel, whose heads are a multiple of 8 wide.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("width", "scale", "causal"),
    [(16, None, False), (18, None, False), (8, 0.2, False), (8, 1, True)],
)
def test_values_and_gradients(device, width, scale, causal, dtype):
    qkv = torch.randn(sum(LENGTHS), 3, 2, width, dtype=dtype, requires_grad=True)
    expected = by_softmax(qkv, scale or width**-0.5, causal)
    result = attend(qkv.to(device), offsets(device), 16, softmax_scale=scale, causal=causal).cpu()
    grad = torch.randn_like(expected)
    gradients = [torch.autograd.grad(out, qkv, grad)[0] for out in (result, expected)]
    for actual, exact in ((result, expected), gradients):
        # Some roundings of the largest value, since the terms of a sum may cancel.
        assert_close(
            actual, exact, rtol=0, atol=8 * torch.finfo(dtype).eps * exact.abs().max().item()
        )


def test_dropout_removes_weights_and_scales_the_rest(device):
    # Each of 16 tokens gives equal weight to 16 values, which are the unit vectors.
    qkv = torch.zeros(16, 3, 1, 16)
    qkv[:, 2, 0] = torch.eye(16)
    weights = attend(qkv.to(device), offsets(device)[:2], 16, dropout_p=0.5)
    assert_close(weights.cpu().round(decimals=4).unique(), torch.tensor([0, 1 / 8]))


def test_other_layouts_are_refused():
    with pytest.raises(ValueError, match="qkv must have shape"):
        attend(torch.ones(38, 2, 3, 8), offsets("cpu"), 16)
