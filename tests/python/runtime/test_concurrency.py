"""Threads, forks and streams."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import voxops
import voxops.minkowski as ME
from workloads import assert_same_bits, cloud, everything, geometry_pass, run_python


@pytest.mark.parametrize("work", [everything, geometry_pass])
def test_python_threads(work, device):
    clouds = [cloud(40_000, device, seed) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert_same_bits(list(pool.map(work, clouds)), [work(c) for c in clouds])


class Voxelized(torch.utils.data.Dataset):
    def __len__(self):
        return 4

    def __getitem__(self, seed):
        points = cloud(100_000, seed=seed)
        return ME.utils.sparse_quantize(points[:, :3], points, quantization_size=0.1)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_loader_workers_after_threads(start):
    torch.set_num_threads(4)
    dataset, collate = Voxelized(), ME.utils.SparseCollation()
    want = [collate([dataset[0], dataset[1]]), collate([dataset[2], dataset[3]])]
    loader = torch.utils.data.DataLoader(
        dataset, 2, num_workers=2, collate_fn=collate, multiprocessing_context=start, timeout=120
    )
    assert_same_bits(list(loader), want)


@pytest.mark.filterwarnings("ignore:.*fork", "ignore:This DataLoader")
@torch.no_grad()  # torch refuses a backward pass in a fork of a process that has run one.
def test_forked_workers_run_the_geometry_after_threads():
    torch.set_num_threads(4)
    clouds = [cloud(40_000, seed=seed) for seed in range(2)]
    want = [geometry_pass(points) for points in clouds]
    loader = torch.utils.data.DataLoader(
        clouds,
        batch_size=None,
        num_workers=2,
        collate_fn=geometry_pass,
        multiprocessing_context="fork",
        timeout=120,
    )
    assert_same_bits(list(loader), want)


def test_a_thousand_forked_children_that_keep_their_thread_count():
    code = """
import os, sys, torch, voxops
rows = torch.randint(40, (40_000, 3), dtype=torch.int32)
want = len(voxops.unique_rows(rows).index)
for child in range(1000):
    if os.fork() == 0:
        leave = sys.exit if child == 0 else os._exit
        leave(int(len(voxops.unique_rows(rows).index) != want))
    print(os.wait()[1], flush=True)
    voxops.unique_rows(rows)
"""
    assert run_python(code, OMP_NUM_THREADS="4", MKL_DYNAMIC="false").split() == ["0"] * 1000


def test_import_changes_nothing_and_one_thread_starts_none():
    code = """
import os, torch
torch.set_num_threads(1)
def state():
    return len(os.listdir("/proc/self/task")), torch.get_num_threads(), torch.cuda.is_initialized()
before = state()
import voxops
voxops.quantize(torch.randn(500_000, 3), 0.1)
print(before == state())
"""
    assert run_python(code) == "True\n"


def test_more_threads_than_cores():
    code = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
import torch, voxops
torch.set_num_threads(8)
rows = torch.arange(200_000)[:, None]
print({len(voxops.unique_rows(rows % 1000).index) for _ in range(5)})
"""
    assert run_python(code) == "{1000}\n"


def test_a_busy_side_stream(cuda):
    source = cloud(100_000, cuda)
    want = everything(source)
    points = torch.zeros_like(source)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        got = everything(points.copy_(source))
    torch.cuda.synchronize()
    assert_same_bits(got, want)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_cuda_graphs_take_what_needs_no_wait(cuda):
    features, coords = cloud(5000, cuda), torch.randint(9, (5000, 2), device=cuda)
    grouping, graph = voxops.group_points(coords), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums = voxops.dynamic_scatter(features, grouping, "sum").features
    features.mul_(2)
    graph.replay()
    assert torch.equal(sums, voxops.dynamic_scatter(features, coords, "sum").features)
    with (
        pytest.raises(RuntimeError, match="cannot capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        voxops.group_points(coords)


def test_cooperative_kernels_fit_into_a_green_context(cuda):
    """It has so few multiprocessors that the usual team could never run at once."""
    code = """
import torch, voxops
from torch.cuda.green_contexts import GreenContext
rows = torch.randint(50, (500_000, 3), dtype=torch.int32)
wanted = voxops.unique_rows(rows).index
rows = rows.cuda()
torch.cuda.synchronize()
context = GreenContext.create(8)
context.set_context()
print(torch.equal(voxops.unique_rows(rows).index.cpu(), wanted))
context.pop_context()
"""
    assert run_python(code).strip() == "True"


def test_sizes_reach_the_host_through_registered_memory(cuda):
    code = """
import torch, voxops
print(voxops.unique_rows(torch.tensor([[1], [2], [1]], device="cuda")).index.tolist())
"""
    output = run_python(code, PYTORCH_ALLOC_CONF="pinned_use_cuda_host_register:True")
    assert output.strip() == "[0, 1]"
