"""Memory and time stay in proportion, whatever the points."""

import gc
import itertools
import resource
import time
from pathlib import Path

import pytest
import torch
from torch.profiler import ProfilerActivity, profile

import voxops
from workloads import cloud, geometry_pass

BOX = (0, 0, 0, 128, 128, 128)

# Each takes float points and their integer cells.
CALLS = {
    "unique_rows": lambda p, c: voxops.unique_rows(c),
    "quantize": lambda p, c: voxops.quantize(p),
    "quantize_mean": lambda p, c: voxops.quantize(p, features=p, reduce="mean"),
    "hard_voxelize": lambda p, c: voxops.hard_voxelize(p, 1, BOX, 5),
    "pillars": lambda p, c: voxops.hard_voxelize(p, 1, BOX, 100, 20_000),
    "scatter_mean": lambda p, c: voxops.dynamic_scatter(p, c, "mean"),
    "scatter_max": lambda p, c: voxops.dynamic_scatter(p, c, "max"),
}


def inputs(rows, extent, device):
    points = extent * torch.rand(rows, 3, device=device)
    return points, points.int()


def scratch_bytes(call, device):
    """The peak of torch's allocator during the call, less what the results hold."""
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        results = call()
        return torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated()
    with profile(activities=[ProfilerActivity.CPU], profile_memory=True) as trace:
        results = call()
    del results
    events = sorted(trace.profiler.kineto_results.events(), key=lambda event: event.start_ns())
    held = list(itertools.accumulate(e.nbytes() for e in events if e.name() == "[memory]"))
    return max(held) - held[-1]


@pytest.mark.filterwarnings("ignore:.*Profiler clears")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("extent", [1, 128])
def test_scratch_is_under_64_bytes_a_point(name, extent, device):
    rows = 2**18 + 1  # The hash table has just doubled.
    arguments = inputs(rows, extent, device)
    assert 0 < scratch_bytes(lambda: CALLS[name](*arguments), device) < 64 * rows


@pytest.mark.filterwarnings("ignore:.*Profiler clears")
def test_no_buffer_of_a_convolution_grows_with_pairs_times_channels(device):
    x = voxops.to_sparse_all(torch.randn(1, 64, 50, 50, 50, device=device))  # 26 pairs a row.
    weight = torch.randn(27, 64, 64, device=device, requires_grad=True)
    image = x.F.view(1, 250, 500, 64).permute(0, 3, 1, 2).contiguous()
    mask, filters = torch.ones_like(image[:, 0]), torch.randn(64, 64, 5, 5, device=device)

    def sparse():
        y = voxops.convolve(x.with_features(x.F.requires_grad_()), weight, 3).F
        return y, torch.autograd.grad(y, (x.F, weight), y)

    for call in (sparse, lambda: voxops.masked_conv2d(image, mask, filters, padding=2)):
        assert scratch_bytes(call, device) < 5 * x.F.nbytes


def test_a_forward_pass_holds_no_pairs_for_the_weights_gradient(cuda):
    x = voxops.to_sparse_all(torch.randn(1, 4, 40, 40, 40, device=cuda))
    weight = torch.randn(27, 4, 4, device=cuda)
    voxops.convolve(x, weight, 3)  # Caches the table.
    before = torch.cuda.memory_allocated()
    y = voxops.convolve(x, weight.requires_grad_(), 3)
    assert torch.cuda.memory_allocated() - before < 2 * y.F.nbytes


def seconds_of(call, arguments, device):
    start = time.perf_counter()
    call(*arguments)
    torch.get_device_module(device).synchronize()
    return time.perf_counter() - start


@pytest.mark.parametrize("name", CALLS)
def test_a_million_points_in_one_voxel_are_no_cliff(name, device):
    both = inputs(10**6, 1, device), inputs(10**6, 128, device)
    # In turn, so that a busy spell on the device hits them alike.
    rounds = [[seconds_of(CALLS[name], points, device) for points in both] for _ in range(9)]
    crowded, spread = map(min, zip(*rounds, strict=True))
    assert crowded <= 3 * spread


def memory_held(device):
    """The bytes that are resident on the host, and those that are allocated on a GPU."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * resource.getpagesize(), torch.cuda.memory_allocated() if device == "cuda" else 0


def assert_leaks_nothing(repeat, warm_up, count):
    """`repeat(n)` does its work n times, and returns `memory_held`."""
    (host_before, device_before), (host_after, device_after) = repeat(warm_up), repeat(count)
    assert host_after - host_before < 2**21
    assert device_after == device_before


def test_ten_thousand_calls_leak_nothing(device):
    def calls(count):
        for call in itertools.islice(itertools.cycle(CALLS.values()), count):
            points, cells = inputs(300, 128, device)
            call(points.requires_grad_(), cells)
        return memory_held(device)

    assert_leaks_nothing(calls, warm_up=1000, count=10_000)


def test_two_thousand_geometry_passes_leak_nothing(device):
    points = cloud(300, device)

    def passes(count):
        for _ in range(count):
            geometry_pass(points)
        return memory_held(device)

    assert_leaks_nothing(passes, warm_up=200, count=2000)


def test_ten_thousand_passes_on_fresh_coordinates_leak_nothing(device):
    weight = torch.ones(8, 4, 2, device=device, requires_grad=True)

    def passes(count):
        for _ in range(count):
            coords = torch.randint(6, (60, 4), dtype=torch.int32, device=device)
            x = voxops.SparseTensor(torch.ones(60, 4, device=device, requires_grad=True), coords)
            coarse = voxops.pool(voxops.pool(x, 2, 2), 3, 1, "max")
            fine = voxops.convolve(voxops.pool_transpose(coarse, 2, 2), weight, 2)
            voxops.global_pool(fine).F.sum().backward()
        del x, coarse, fine, coords
        return memory_held(device)

    gc.collect()
    gc.disable()  # Reference counts alone must free a manager.
    try:
        assert_leaks_nothing(passes, warm_up=500, count=10_000)
    finally:
        gc.enable()


# Each takes one point with many columns, a box around it, and a size that its result grows with.
GROWING_CALLS = {
    "hard_voxelize": lambda p, box, size: voxops.hard_voxelize(p, 1, BOX, size).points,
    "roi_point_pool": lambda p, box, size: voxops.roi_point_pool(p[:, :3], p, box, size)[0],
    "roi_aware_pool": lambda p, box, size: voxops.roi_aware_pool(
        p[:, :3], p, box, (min(size, 4096), max(size // 4096, 1), 1)
    ),
    "gather": lambda p, box, size: voxops.gather(p, p.new_zeros(size, dtype=torch.int32)),
    "reduce_by_index": lambda p, box, size: voxops.reduce_by_index(p, p[:, 0].int(), size),
    "bev_pool": lambda p, box, size: voxops.bev_pool(p, p[:, :3].int(), (1, 1, size)),
}


@pytest.mark.parametrize("name", GROWING_CALLS)
def test_out_of_memory_is_survived(name, device):
    point = torch.rand(1, 2**20, device=device)
    box = torch.tensor([[0.0, 0, 0, 4, 4, 4, 0]], device=device)
    held = torch.cuda.memory_allocated() if device == "cuda" else 0
    with pytest.raises(RuntimeError, match="allocate"):
        GROWING_CALLS[name](point, box, 2**24)
    assert device != "cuda" or torch.cuda.memory_allocated() == held
    assert GROWING_CALLS[name](point, box, 1).flatten()[-1] == point[0, -1]


def test_offsets_past_32_bits(cuda):
    if torch.cuda.mem_get_info()[0] < 40 * 2**30:
        pytest.skip("needs 40 GiB of GPU memory")
    rows = 9_000_000
    features = cloud(rows, cuda).half().repeat(1, 64).requires_grad_()
    coords = torch.arange(rows, device=cuda)[:, None]
    for reduce in ("mean", "max"):
        out = voxops.dynamic_scatter(features, coords, reduce).features
        assert torch.equal(out, features)
        assert torch.equal(torch.autograd.grad(out, features, out)[0], features)
        del out
    x = voxops.SparseTensor(features, torch.nn.functional.pad(2 * coords, (1, 0)))
    for size in (2, 3):
        out = voxops.pool_transpose(voxops.pool(x, size, 2, "max"), size, 2).F
        assert torch.equal(out, features)
        assert torch.equal(torch.autograd.grad(out, features, out)[0], features)
        del out
    points = features.detach()
    points[:, :3] = torch.cat([coords // 65536, coords // 256 % 256, coords % 256], 1)
    voxels = voxops.hard_voxelize(features, 1, (0, 0, 0, 256, 256, 256), 1).points
    assert torch.equal(voxels[:, 0], points)
    assert torch.equal(torch.autograd.grad(voxels, features, voxels)[0], points)
