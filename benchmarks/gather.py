"""Time gathers, reductions by index and bird's-eye-view pooling beside plain PyTorch."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor

import voxops
import voxops.mmcv
from timing import Call, Line, main, with_backward
from voxops._tools.demo.stages import Grid

BATCH = 8
CANVAS = (1, 360, 360)
CELL_SIZE = 0.3
DEPTHS_PER_RAY = 10  # A sweep then gives 2 million rows, as BEVFusion's six cameras do.


def clouds(points: Tensor, count: int) -> Tensor:
    """[BATCH, count, 3]: random points of the scan, fewer if it has not so many."""
    generator = torch.Generator().manual_seed(0)
    picks = [torch.randperm(len(points), generator=generator)[:count] for _ in range(BATCH)]
    return points[torch.stack(picks).to(points.device), :3]


def both_passes(
    name: str, ways: dict[str, Callable[[Tensor], Tensor]], features: Tensor
) -> Iterator[Line]:
    leaf = features.detach().requires_grad_()
    yield name, {way: partial(run, features) for way, run in ways.items()}
    training = {way: with_backward(partial(run, leaf), leaf) for way, run in ways.items()}
    yield f"{name}, train", training


def gather_lines_for(
    name: str, planes: Tensor, rows: Tensor, weights: Tensor | None
) -> Iterator[Line]:
    """`planes` are [B, C, N], and `rows` [B, M, K]."""
    wide = rows.long()
    stacked = wide + torch.arange(BATCH, device=rows.device).view(-1, 1, 1) * planes.shape[2]

    def plain_planes(features: Tensor) -> Tensor:
        index = wide.flatten(1).unsqueeze(1).expand(-1, features.shape[1], -1)
        terms: Tensor = features.gather(2, index).unflatten(2, rows.shape[1:])
        return terms if weights is None else (terms * weights.unsqueeze(1)).sum(3)

    def plain_rows(features: Tensor) -> Tensor:
        picked = features.flatten(0, 1).index_select(0, stacked.flatten())
        terms: Tensor = picked.unflatten(0, rows.shape)
        return terms if weights is None else (terms * weights.unsqueeze(3)).sum(2)

    def transposed(features: Tensor) -> Tensor:
        return voxops.gather(features.mT, rows, weights).movedim(-1, 1).contiguous()

    ours = partial(voxops.gather, rows=rows, weights=weights)
    yield from both_passes(
        f"{name} [B, C, N]",
        {
            "voxops": partial(ours, channels_first=True),
            "plain": plain_planes,
            "transposed": transposed,
        },
        planes,
    )
    yield from both_passes(
        f"{name} [B, N, C]", {"voxops": ours, "plain": plain_rows}, planes.mT.contiguous()
    )


def gather_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    """A level of PointNet++ on the way down, and one on the way up."""
    fine = clouds(points, 16_384)
    coarse = fine[:, : fine.shape[1] // 4]
    noise = partial(torch.rand, device=points.device)
    balls = voxops.mmcv.ball_query(0, 1, 32, coarse, coarse[:, : coarse.shape[1] // 4])
    yield from gather_lines_for("group", noise(BATCH, 96, coarse.shape[1]), balls, None)
    nearest = voxops.mmcv.three_nn(fine, coarse)[1]
    planes = noise(BATCH, 256, coarse.shape[1])
    yield from gather_lines_for("interpolate", planes, nearest, noise(nearest.shape))


def reduction_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    """64 channels of each point, into its voxel."""
    voxels = voxops.quantize(points[:, :3], grid.voxel_size)
    index, size = voxels.inverse.long(), len(voxels.coords)
    features = torch.rand(len(points), 64, device=points.device)
    groups = voxops.group_by_index(index, size)

    def plain(reduce: str) -> Tensor:
        zeros = features.new_zeros(size, 64)
        if reduce == "sum":
            return zeros.index_add_(0, index, features)
        places, name = index.unsqueeze(1).expand(-1, 64), {"min": "amin", "max": "amax"}
        return zeros.scatter_reduce_(
            0, places, features, name.get(reduce, reduce), include_self=False
        )

    for reduce in ("sum", "mean", "min", "max"):
        calls: dict[str, Call] = {
            "voxops": partial(voxops.reduce_by_index, features, index, size, reduce),
            "plain": partial(plain, reduce),
            "grouped": partial(voxops.reduce_by_index, features, groups, size, reduce),
        }
        yield f"reduce_by_index, {reduce}", calls
    by_offsets: dict[str, Call] = {
        "voxops": partial(voxops.reduce_by_offsets, features, groups.offsets),
        "plain": partial(
            torch.segment_reduce, features, "sum", offsets=groups.offsets, unsafe=True
        ),
    }
    yield "reduce_by_offsets, sum", by_offsets


def bev_lines(points: Tensor, grid: Grid) -> Iterator[Line]:
    """Rows of 80 channels along the scan's rays, which crowd the cells near the sensor."""
    ground = points[:, :2] - points[:, :2].median(0).values
    depths = torch.linspace(0.5, 2, DEPTHS_PER_RAY, device=points.device)
    places = (ground.unsqueeze(1) * depths.unsqueeze(1)).flatten(0, 1)
    cells = (places / CELL_SIZE + CANVAS[1] / 2).floor().long()
    cells = torch.nn.functional.pad(cells[((cells >= 0) & (cells < CANVAS[1])).all(1)], (1, 0))
    groups = voxops.group_by_index(cells, CANVAS)

    def plain(features: Tensor) -> Tensor:
        sums = features.new_zeros(CANVAS[1] * CANVAS[2], features.shape[1])
        sums = sums.index_add_(0, cells[:, 1] * CANVAS[2] + cells[:, 2], features)
        return sums.view(*CANVAS, -1).movedim(-1, 1).contiguous()

    ways: dict[str, Callable[[Tensor], Tensor]] = {
        "voxops": lambda features: voxops.bev_pool(features, cells, CANVAS),
        "plain": plain,
        "grouped": lambda features: voxops.bev_pool(features, groups, CANVAS),
    }
    yield from both_passes("bev_pool", ways, torch.rand(len(cells), 80, device=points.device))


if __name__ == "__main__":
    main(__doc__, gather_lines, reduction_lines, bev_lines)
