"""Interpolation gives the same bits on CUDA and with each instruction set of the CPU."""

import pytest
import torch

import voxops
from voxops._testing.case import FLOATS
from workloads import assert_same_bits, cloud, run_python


def make_inputs(dtype, channels):
    points = cloud(3000) * torch.tensor([0, 3, 3, 3])
    return points, torch.randn(3000, channels, dtype=torch.float64).to(dtype)


def splat_and_interpolate(points, features):
    """Both operators, and the gradient of each."""
    features = features.detach().requires_grad_()
    grid = voxops.TensorField(features, points).splat()
    between = grid.features_at_coordinates(points.roll(1, 0) * 1.1)
    gradients = torch.autograd.grad(between, (grid.F, features), between / 1024)
    return [grid.F.detach(), between.detach(), *gradients]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels", [3, 40])
def test_cuda_equals_the_cpu(channels, dtype, cuda):
    inputs = make_inputs(dtype, channels)
    got = splat_and_interpolate(*(x.to(cuda) for x in inputs))
    assert_same_bits(got, splat_and_interpolate(*inputs))


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_any_instruction_set(capability, tmp_path):
    if capability == "avx2" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("AVX2 is not a lower instruction set on this processor")
    inputs = [make_inputs(dtype, 37) for dtype in FLOATS]
    torch.save(inputs, tmp_path / "data.pt")
    code = (
        "import sys, torch; from ops.test_cuda_interpolation import splat_and_interpolate; "
        "torch.save([splat_and_interpolate(*x) for x in torch.load(sys.argv[1])], sys.argv[1])"
    )
    run_python(code, tmp_path / "data.pt", ATEN_CPU_CAPABILITY=capability)
    assert_same_bits(torch.load(tmp_path / "data.pt"), [splat_and_interpolate(*x) for x in inputs])
