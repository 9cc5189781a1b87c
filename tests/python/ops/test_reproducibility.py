"""The same bits on every run, thread count, instruction set and device."""

import pytest
import torch

from voxops._testing.case import FLOATS
from workloads import assert_same_bits, cloud, everything, run_python, splat_and_interpolate


def test_twenty_runs(device):
    points = cloud(60_000, device)
    first = everything(points)
    for _ in range(19):
        assert_same_bits(everything(points), first)


@pytest.mark.parametrize("threads", [2, 3, 16])
def test_any_thread_count(threads):
    points = cloud(150_000)
    torch.set_num_threads(1)
    want = everything(points)
    torch.set_num_threads(threads)
    assert_same_bits(everything(points), want)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rows", [1000, 700_000])
def test_cuda_equals_the_cpu(rows, dtype, cuda):
    points = cloud(rows).to(dtype)
    assert_same_bits(everything(points.to(cuda)), everything(points))


def interpolation_inputs(dtype, channels):
    points = cloud(3000) * torch.tensor([0, 3, 3, 3])
    return points, torch.randn(3000, channels, dtype=torch.float64).to(dtype)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("channels", [3, 40])
def test_interpolation_on_cuda_equals_the_cpu(channels, dtype, cuda):
    inputs = interpolation_inputs(dtype, channels)
    got = splat_and_interpolate(*(x.to(cuda) for x in inputs))
    assert_same_bits(got, splat_and_interpolate(*inputs))


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_any_instruction_set(capability, tmp_path):
    """A process keeps the instruction set that it started with, so another one makes the calls."""
    if capability == "avx2" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("AVX2 is not a lower instruction set on this processor")
    calls = [(everything, [cloud(20_000).to(dtype)]) for dtype in FLOATS]
    calls += [(splat_and_interpolate, interpolation_inputs(dtype, 37)) for dtype in FLOATS]
    torch.save(calls, tmp_path / "calls.pt")
    code = """
import sys, torch
calls = torch.load(sys.argv[1], weights_only=False)
torch.save([function(*arguments) for function, arguments in calls], sys.argv[2])
"""
    run_python(code, tmp_path / "calls.pt", tmp_path / "results.pt", ATEN_CPU_CAPABILITY=capability)
    want = [function(*arguments) for function, arguments in calls]
    assert_same_bits(torch.load(tmp_path / "results.pt"), want)
