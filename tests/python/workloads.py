"""What the tests of several areas share.

First come passes of many operators over one cloud, for tests that compare runs or watch resources.
Then come assertions, a way to run a new interpreter, and small inputs.
"""

import ctypes
import io
import os
import subprocess
import sys
from pathlib import Path

import torch

import voxops

# For run_python: the command line of voxops, which prints its exit status as the last line.
COMMAND = "import sys; from voxops.__main__ import main; print('exit', main(sys.argv[1:]))"
GRID = 0.25, (-4, -4, -4, 4, 4, 4)


def cloud(rows, device="cpu", seed=0):
    generator = torch.Generator().manual_seed(seed)
    points = torch.randn(rows, 4, generator=generator)
    points[::3] *= 0.05  # Some voxels are crowded.
    return points.to(device)


def everything(points):
    """The results and gradients of voxelizing, scattering, pooling and convolving `points`."""
    cells = voxops.dynamic_voxelize(points, *GRID)
    grouping = voxops.group_points(cells)
    outputs = [cells, grouping.coords, grouping.point_to_voxel, grouping.order, grouping.offsets]
    outputs += voxops.quantize(
        points[:, :3], 0.1, features=points, labels=cells[:, 0], reduce="sum"
    )
    outputs += voxops.hard_voxelize(points.chunk(3), *GRID, 4, 2000)
    leaf = points.repeat(1, 10).requires_grad_()
    for reduce in ("sum", "mean", "max"):
        reduced = voxops.dynamic_scatter(leaf, grouping, reduce).features
        outputs += [reduced.detach(), *torch.autograd.grad(reduced, leaf, reduced)]
    coords = (points * torch.tensor(8.0)).int()
    return outputs + pooling_pass(leaf[:, :8], coords) + convolution_pass(leaf[:, :8], coords)


def convolution_pass(features, coords):
    """Whole numbers, whose sums are the same in any order and so on every backend."""
    x = voxops.SparseTensor(features.detach().clamp(-1, 1).round().requires_grad_(), coords)
    weight = torch.arange(8**3, device=x.device).remainder(3).sub(1).view(8, 8, 8).to(x.dtype)
    coarse = voxops.convolve(x, weight.requires_grad_(), 2, 2)
    fine = voxops.convolve_transpose(coarse, weight, 2, 2).F
    return [fine.detach(), *torch.autograd.grad(fine, (x.F, weight), fine.sign())]


def pooling_pass(features, coords):
    x, outputs = voxops.SparseTensor(features, coords), []
    for size, reduce in ((2, "mean"), (3, "mean"), (3, "max")):
        coarse = voxops.pool(x, size, 2, reduce)
        fine = voxops.pool_transpose(coarse, size, 2, "mean")
        summary = voxops.global_pool(fine, reduce).F
        outputs += [coarse.C, fine.F.detach(), summary.detach()]
        outputs += torch.autograd.grad(fine.F, x.F, fine.F, retain_graph=True)
    return outputs


def splat_and_interpolate(points, features):
    """Both operators, and the gradient of each."""
    features = features.detach().requires_grad_()
    grid = voxops.TensorField(features, points).splat()
    between = grid.features_at_coordinates(points.roll(1, 0) * 1.1)
    gradients = torch.autograd.grad(between, (grid.F, features), between / 1024)
    return [grid.F.detach(), between.detach(), *gradients]


def geometry_pass(points):
    """Boxes, sampling, search and gathering. In grad mode, their gradients too."""
    xyz, features = points[:, :3], points.detach().clone().requires_grad_()
    picks = voxops.farthest_points(xyz, len(points) // 50)
    centres = xyz[picks.long()]
    boxes = torch.cat([centres, 0.3 + centres.abs() / 4, centres[:, :1]], 1).requires_grad_()
    fixed = boxes.detach()
    near, distances = voxops.nearest_neighbors(xyz, centres, 4)
    cells = (xyz.abs() * 4).int()
    sums = [
        voxops.box_overlap(boxes, boxes.roll(1, 0), aligned=True),
        voxops.roi_aware_pool(xyz, features, fixed, 2),
        voxops.gather(features, near, distances),
        voxops.reduce_by_index(features, cells[:, 0], 8, "max"),
        voxops.bev_pool(features, cells, (2, 8, 8)),
    ]
    results = [x.detach() for x in sums]
    if torch.is_grad_enabled():
        results += torch.autograd.grad(sums, (boxes, features), results)
    return [
        *results,
        voxops.box_overlap(fixed, fixed),
        voxops.nms(fixed, centres[:, 1], 0.1),
        voxops.points_in_boxes(xyz, fixed),
        *voxops.roi_point_pool(xyz, points, fixed, 8),
        *voxops.ball_query(xyz, centres, 0.2, 4),
        voxops.rank_in_group(cells[:, 0], 8),
    ]


def assert_same_bits(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0, check_device=False)


def assert_replays(call, change_inputs):
    """`call` can be captured in a CUDA graph, whose replays follow changes made in place."""
    call()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        got = call()
    for _ in range(2):
        change_inputs()
        graph.replay()
        assert_same_bits(got, call())


def run_python(code, *arguments, **environment):
    """Run `code` in a new interpreter that can import this file, and return what it printed."""
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path)} | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


_MALLINFO2 = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in _MALLINFO2.split()]


def bytes_in_use(device):
    """What the process has allocated and not freed, on the host and on the device together."""
    mallinfo = ctypes.CDLL(None).mallinfo2
    mallinfo.restype = _MallocInfo
    on_host = mallinfo()
    return (
        on_host.uordblks
        + on_host.hblkhd
        + (torch.cuda.memory_allocated() if device == "cuda" else 0)
    )


def sparse(values, device="cpu", **options):
    """A one-dimensional sparse tensor in sample 0, from {coordinate: feature}."""
    coords = torch.tensor([[0, x] for x in values], dtype=torch.int32, device=device)
    features = torch.tensor([[float(v)] for v in values.values()], device=device)
    return voxops.SparseTensor(features, coords, **options)


def line(x):
    """The reverse of `sparse`: {coordinate: feature} of a one-dimensional sparse tensor."""
    return dict(zip(x.C[:, 1].tolist(), x.F[:, 0].tolist(), strict=True))


def ints(values, device):
    return torch.tensor(values, dtype=torch.int32, device=device)


def along_x(places, device, dtype=torch.float32):
    """[1, N, 3]: a batch of one cloud on the x axis."""
    return torch.tensor([[x, 0, 0] for x in places], dtype=dtype).view(1, -1, 3).to(device)


def through_torch_save(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()))
