"""What does not wait for the device can be captured, and replayed on new values."""

import pytest
import torch

import voxops
from workloads import assert_replays, cloud


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
@pytest.mark.parametrize("groups", [1, 64])
def test_a_training_step_on_ready_maps(groups, dtype, cuda):
    cells = (cloud(20_000, cuda) * 6).int()
    x = voxops.SparseTensor(torch.randn(20_000, 64, device=cuda, dtype=dtype), cells)
    weight = torch.randn(27, 64 // groups, 64, device=cuda, dtype=dtype).div(40)
    norm = voxops.nn.BatchNorm(64).to(cuda)

    def step():
        leaves = [t.detach().requires_grad_() for t in (x.F, weight, weight[0, 0])]
        y = voxops.convolve(x.with_features(leaves[0]), leaves[1], 3, bias=leaves[2], groups=groups)
        pooled = voxops.pool(norm(y), 3, 2, "max").F
        return [pooled.detach(), *torch.autograd.grad(pooled, leaves, pooled / 64)]

    assert_replays(step, lambda: (x.F.normal_(), weight.neg_()))


def test_a_masked_convolution(cuda):
    image = torch.randn(2, 32, 40, 50, device=cuda, dtype=torch.half)
    weight = torch.randn(64, 32, 3, 3).to(image)
    mask = torch.randn(2, 40, 50, device=cuda)
    assert_replays(lambda: voxops.masked_conv2d(image, mask, weight, padding=1), mask.normal_)
