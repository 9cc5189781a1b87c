"""The same bits on every run, thread count, instruction set and device."""

import pytest
import torch

from voxops._testing.case import FLOATS
from workloads import assert_same_bits, cloud, everything, run_python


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


@pytest.mark.parametrize("capability", ["default", "avx2"])
def test_any_instruction_set(capability, tmp_path):
    if capability == "avx2" and torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("AVX2 is not a lower instruction set on this processor")
    clouds = [cloud(20_000).to(dtype) for dtype in FLOATS]
    torch.save(clouds, tmp_path / "data.pt")
    code = (
        "import sys, torch, workloads; "
        "torch.save([workloads.everything(c) for c in torch.load(sys.argv[1])], sys.argv[1])"
    )
    run_python(code, tmp_path / "data.pt", ATEN_CPU_CAPABILITY=capability)
    assert_same_bits(torch.load(tmp_path / "data.pt"), [everything(c) for c in clouds])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("rows", [1000, 700_000])
def test_cuda_equals_the_cpu(rows, dtype, cuda):
    points = cloud(rows).to(dtype)
    assert_same_bits(everything(points.to(cuda)), everything(points))
