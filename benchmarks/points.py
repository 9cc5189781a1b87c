"""Times sampling and search: as clouds grow, in one place, and in batches of small clouds."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import voxops
from timing import Call, Line, main, stacked
from voxops._tools.demo.stages import Grid

SIZES = (125_000, 500_000, 2_000_000)
NEIGHBORS = 16
RADIUS = 0.4


def plain_nearest(points: Tensor, queries: Tensor) -> object:
    return torch.cdist(queries, points).topk(NEIGHBORS, largest=False)


def plain_ball(points: Tensor, queries: Tensor) -> object:
    count = points.shape[-2]
    rows = torch.arange(count, dtype=torch.int32, device=points.device)
    return rows.where(torch.cdist(queries, points) < RADIUS, count).topk(NEIGHBORS, largest=False)


def plain_farthest(points: Tensor, count: int) -> object:
    nearest = torch.full_like(points[..., 0], torch.inf)
    picks = [nearest.argmax(1, keepdim=True)]
    for _ in range(count - 1):
        pick = points.take_along_dim(picks[-1][..., None], 1)
        nearest = nearest.minimum(torch.cdist(pick, points)[:, 0])
        picks.append(nearest.argmax(1, keepdim=True))
    return torch.cat(picks, 1)


def searches(cloud: Tensor) -> dict[str, Call]:
    """Both searches, with every point as a query."""
    return {
        "nearest": partial(voxops.nearest_neighbors, cloud, cloud, NEIGHBORS),
        "ball": partial(voxops.ball_query, cloud, cloud, RADIUS, NEIGHBORS),
    }


PLAIN: dict[str, Callable[[Tensor, Tensor], object]] = {
    "nearest": plain_nearest,
    "ball": plain_ball,
}


def peak_memory(call: Call, device: torch.device) -> str:
    """What a call allocates at most on a GPU, its results included."""
    if device.type != "cuda":
        return ""
    torch.cuda.reset_peak_memory_stats(device)
    before = torch.cuda.memory_allocated(device)
    call()
    return f", {(torch.cuda.max_memory_allocated(device) - before) >> 20} MiB"


def growing(scan: Tensor, _: Grid) -> Iterator[Line]:
    """Copies of the scan are stacked, so that a larger cloud is no denser."""
    copies = stacked(scan[:, :3].cpu().numpy(), SIZES[-1] // len(scan) + 1)
    for size in SIZES:
        cloud = torch.from_numpy(copies[:size]).to(scan.device)
        calls = searches(cloud) | {"4096 picks": partial(voxops.farthest_points, cloud, 4096)}
        for name, call in calls.items():
            yield f"{name}, {size // 1000}k{peak_memory(call, cloud.device)}", {"voxops": call}


def in_one_place(scan: Tensor, _: Grid) -> Iterator[Line]:
    """A fourth column turns the index off, which gives our own brute force."""
    size = 4096 if scan.is_cpu else 16_384  # The plain version holds all pairs.
    cloud, wide = scan.new_ones(size, 3), scan.new_ones(size, 4)
    for name, call in searches(cloud).items():
        peers: dict[str, Call] = {
            "no index": searches(wide)[name],
            "cdist": partial(PLAIN[name], cloud, cloud),
        }
        yield f"{name}, {size} in one place", {"voxops": call, **peers}
    for name, call in searches(scan.new_ones(SIZES[-1], 3)).items():
        yield f"{name}, {SIZES[-1] // 1000}k in one place", {"voxops": call}


def small_clouds(scan: Tensor, _: Grid) -> Iterator[Line]:
    generator = torch.Generator().manual_seed(0)
    positions = torch.rand(32, 1024, 3, generator=generator).to(scan.device) * 2
    features = torch.randn(32, 1024, 64, generator=generator).to(scan.device)
    for name, cloud in (("nearest", positions), ("ball", positions), ("nearest", features)):
        calls: dict[str, Call] = {
            "voxops": searches(cloud)[name],
            "cdist": partial(PLAIN[name], cloud, cloud),
        }
        yield f"{name}, 32 x 1024 x {cloud.shape[2]}", calls
    samplers: dict[str, Callable[[Tensor, int], object]] = {
        "voxops": voxops.farthest_points,
        "cdist": plain_farthest,
    }
    calls = {name: partial(sample, positions, 256) for name, sample in samplers.items()}
    yield "256 picks, 32 x 1024 x 3", calls


if __name__ == "__main__":
    main(__doc__, growing, in_one_place, small_clouds)
