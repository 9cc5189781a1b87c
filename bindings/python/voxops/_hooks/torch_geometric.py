"""What is replaced in torch_geometric, whose `voxel_grid` needs pyg-lib from release 2.8 on."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from voxops._hooks.torch_cluster import grid_cluster

# torch_geometric would take our torch_scatter for the real one, which it compiles with TorchScript.
# This keeps it on the paths that it takes without us.
WITH_TORCH_SCATTER = False

PerAxis = float | Sequence[float] | Tensor


def _per_axis(values: PerAxis, pos: Tensor) -> Tensor:
    """[D] on the device of `pos`. The last of too few values stands for the remaining axes."""
    axes = pos.shape[1]
    if isinstance(values, (int, float)):
        return pos.new_full((axes,), values)  # Unlike a copy from the host, this does not wait.
    given = torch.as_tensor(values, dtype=pos.dtype, device=pos.device).flatten()[:axes]
    return torch.cat([given, given[-1].expand(axes - len(given))])


def voxel_grid(
    pos: Tensor,
    size: PerAxis,
    batch: Tensor | None = None,
    start: PerAxis | None = None,
    end: PerAxis | None = None,
) -> Tensor:
    """`grid_cluster` of `pos` [N, D], with `batch` [N] as one more axis, which is the slowest."""
    pos = pos.unsqueeze(1) if pos.dim() == 1 else pos
    samples = pos.new_zeros(len(pos)) if batch is None else batch.to(pos.dtype)
    # Where the slowest axis ends has no effect on the numbers of the cells.
    return grid_cluster(
        torch.cat([pos, samples.unsqueeze(1)], 1),
        pad(_per_axis(size, pos), (0, 1), value=1),
        None if start is None else pad(_per_axis(start, pos), (0, 1)),
        None if end is None else pad(_per_axis(end, pos), (0, 1)),
    )
