"""The operators in plain PyTorch, as fast as we know how: rows are packed into one key."""

import torch
from torch import Tensor


def _keys(rows: Tensor) -> Tensor:
    """16 bits for each of up to four columns, of which the first is not negative if it is four."""
    keys = rows[:, 0].long()
    for column in rows[:, 1:].unbind(1):
        keys = keys << 16 | (column + 32768)
    return keys


def unique_rows(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Index and inverse. The rows come sorted, which is less work than first-occurrence order."""
    keys, inverse = torch.unique(_keys(rows), return_inverse=True)
    positions = torch.arange(len(rows), device=rows.device)
    return keys.scatter_reduce(0, inverse, positions, "amin", include_self=False), inverse


def quantize(points: Tensor, voxel_size: float) -> tuple[Tensor, Tensor]:
    cells = (points / points.new_tensor([voxel_size])).floor().int()
    index, inverse = unique_rows(cells)
    return cells[index], inverse


def dynamic_voxelize(points: Tensor, voxel_size: float, point_range: list[float]) -> Tensor:
    low, high = points.new_tensor(point_range).view(2, 3)
    size = points.new_tensor([voxel_size])
    cells = ((points[:, :3] - low) / size).floor()
    inside = ((cells >= 0) & (cells < ((high - low) / size).round())).all(1, keepdim=True)
    return torch.where(inside, cells, -1).int().flip(1)


def hard_voxelize(
    points: Tensor, voxel_size: float, point_range: list[float], max_points: int
) -> Tensor:
    cells = dynamic_voxelize(points, voxel_size, point_range)
    inside = (cells[:, 0] >= 0).nonzero()[:, 0]
    keys, order = _keys(cells[inside]).sort(stable=True)
    _, voxel, counts = keys.unique_consecutive(return_inverse=True, return_counts=True)
    place = torch.arange(len(keys), device=keys.device) - (counts.cumsum(0) - counts)[voxel]
    kept = (place < max_points).nonzero()[:, 0]
    voxels = points.new_zeros(len(counts), max_points, points.shape[1])
    voxels[voxel[kept], place[kept]] = points[inside[order[kept]]]
    return voxels


def dynamic_scatter(features: Tensor, coords: Tensor, reduce: str) -> Tensor:
    """For coordinates that are all valid."""
    _, inverse, counts = torch.unique(_keys(coords), return_inverse=True, return_counts=True)
    out = features.new_zeros(len(counts), features.shape[1])
    if reduce == "max":
        index = inverse[:, None].expand_as(features)
        return out.scatter_reduce(0, index, features, "amax", include_self=False)
    return torch.div(out.index_add_(0, inverse, features), counts[:, None])


def kernel_map(coords: Tensor) -> Tensor:
    """The 3x3x3 neighbour table, by binary search."""
    keys = _keys(coords)
    ordered, order = keys.sort()
    steps = torch.arange(-1, 2, device=coords.device)
    wanted = (
        keys[:, None] + (steps[:, None, None] + steps[:, None] * 2**16 + steps * 2**32).flatten()
    )
    places = torch.searchsorted(ordered, wanted).clamp_(max=len(keys) - 1)
    return torch.where(ordered[places] == wanted, order[places], -1)


def parents(coords: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's cell at stride 2, and each cell's number of rows."""
    cells = torch.cat([coords[:, :1], coords[:, 1:] >> 1], 1)
    _, inverse, counts = torch.unique(_keys(cells), return_inverse=True, return_counts=True)
    return inverse, counts


def pool(features: Tensor, parents: Tensor, counts: Tensor) -> Tensor:
    sums = features.new_zeros(len(counts), features.shape[1]).index_add_(0, parents, features)
    return sums.div_(counts[:, None])


def pairs(coords: Tensor) -> list[tuple[Tensor, Tensor]]:
    """The sources and targets of each offset of a 3x3x3 kernel."""
    columns = kernel_map(coords).unbind(1)
    return [(column[column >= 0], (column >= 0).nonzero()[:, 0]) for column in columns]


def convolve(features: Tensor, weight: Tensor, pairs: list[tuple[Tensor, Tensor]]) -> Tensor:
    output = features.new_zeros(len(features), weight.shape[2])
    for matrix, (sources, targets) in zip(weight, pairs, strict=True):
        output.index_add_(0, targets, features.index_select(0, sources) @ matrix)
    return output
