"""Operators run beside a long kernel of another stream, as a training step does an all-reduce."""

import pytest
import torch

import voxops
from workloads import assert_same_bits, cloud

ROWS = 600_000  # So many that every kernel could fill the device.


def with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    output = function(*leaves)
    return [output.detach(), *torch.autograd.grad(output, leaves, output)]


def batch_norm(points, cells):
    layer = voxops.nn.BatchNorm(64).bn.to(points.device)
    return lambda: with_gradients(layer, points.repeat(1, 16))


def convolution(points, cells):
    """It builds its maps, and has a bias, whose gradient is a sum over all rows."""
    weight, bias = torch.randn(27, 4, 32).to(points), torch.randn(32).to(points)

    def convolve(features, weight, bias):
        return voxops.convolve(voxops.SparseTensor(features, cells), weight, 3, 2, bias=bias).F

    return lambda: with_gradients(convolve, points, weight, bias)


def masked_convolution(points, cells):
    image = points.view(1, 4, 1000, -1)
    weight = torch.randn(32, 4, 3, 3).to(points)

    def convolve(input, weight):
        return voxops.masked_conv2d(input, image[:, 0] > 0, weight, padding=1)

    return lambda: with_gradients(convolve, image, weight)


def scatter(points, cells):
    return lambda: with_gradients(lambda x: voxops.dynamic_scatter(x, cells.abs()).features, points)


def global_pooling(points, cells):
    def pool(features):
        return voxops.global_pool(voxops.SparseTensor(features, cells)).F

    return lambda: with_gradients(pool, points)


def voxelization(points, cells):
    return lambda: list(voxops.hard_voxelize(points, 0.05, (-4, -4, -4, 4, 4, 4), 5))


@pytest.mark.parametrize(
    "prepare", [batch_norm, convolution, masked_convolution, scatter, global_pooling, voxelization]
)
def test_it_ends_before_a_long_kernel_of_another_stream(prepare, cuda):
    points = cloud(ROWS, cuda)
    cells = (points * points.new_tensor([0, 40, 40, 40])).int()
    step = prepare(points, cells)
    want = step()  # This also loads the kernels, which waits for the whole device.
    torch.cuda.synchronize()

    other = torch.cuda.Stream()
    with torch.cuda.stream(other):
        torch.cuda._sleep(1_000_000_000)
    long_kernel_ended = other.record_event()
    got = step()
    torch.cuda.current_stream().synchronize()

    assert not long_kernel_ended.query()
    assert_same_bits(got, want)
