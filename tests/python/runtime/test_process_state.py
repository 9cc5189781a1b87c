"""Settings of the process that surround a call: pinned threads, denormals and fake tensors."""

import os

import pytest
import torch
from torch._subclasses import FakeTensorMode

import voxops
from workloads import assert_same_bits, run_python


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="there is one core")
def test_pinned_threads_all_get_work():
    """OMP_PROC_BIND pins the main thread, whose affinity then says nothing of the others."""
    code = """
import os, torch, voxops
def ticks():
    tasks = os.listdir("/proc/self/task")
    stats = {task: open(f"/proc/self/task/{task}/stat").read() for task in tasks}
    return {task: int(stat.rpartition(")")[2].split()[11]) for task, stat in stats.items()}
x = voxops.SparseTensor(torch.randn(30_000, 128), torch.randint(14, (30_000, 4)))
weight, before = torch.randn(27, 128, 128), ticks()
for _ in range(10):
    voxops.convolve(x, weight, 3)
second, first = sorted(count - before.get(task, 0) for task, count in ticks().items())[-2:]
print(second / first)
"""
    settings = {"OMP_PROC_BIND": "CLOSE", "OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}
    assert float(run_python(code, **settings)) > 0.1


def test_flushing_denormals_after_the_first_call():
    features, coords = torch.full((400_000, 4), 1e-40), torch.arange(400_000)[:, None] // 2

    def sums(threads):
        torch.set_num_threads(threads)
        return voxops.dynamic_scatter(features, coords, "sum").features.view(torch.int32)

    kept = sums(4)
    assert torch.set_flush_denormal(True)
    try:
        assert sums(1).count_nonzero() == sums(4).count_nonzero() == 0
    finally:
        torch.set_flush_denormal(False)
    assert kept.all()
    assert_same_bits(sums(4), kept)


def test_no_table_receives_a_tensor_without_memory():
    """mmcv's functions fill buffers, so they reach a table with no operator between."""
    with FakeTensorMode(), pytest.raises(RuntimeError, match="no memory to read"):
        voxops._C.dynamic_point_to_voxel_forward(torch.ones(2, 1), torch.ones(2, 1).int(), "sum")
