"""The functions of `torch_cluster` that Pointcept uses, itself or through torch_geometric."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

import voxops
from voxops._hooks.lacking import lacking


def _as_rows(points: Tensor) -> Tensor:
    return points.unsqueeze(1) if points.dim() == 1 else points


def _offsets(batch: Tensor, batch_size: int) -> Tensor:
    samples = torch.arange(batch_size + 1, device=batch.device)
    return torch.searchsorted(batch.contiguous(), samples, out_int32=True)


def knn(
    x: Tensor,
    y: Tensor,
    k: int,
    batch_x: Tensor | None = None,
    batch_y: Tensor | None = None,
    cosine: bool = False,
    num_workers: int = 1,
    batch_size: int | None = None,
) -> Tensor:
    """int64 [2, E]: rows of `y` [M, D], over their k nearest rows of `x` [N, D], nearest first.

    `batch_x` and `batch_y` hold each row's sample, in ascending order. The call waits for the
    device to learn E, and to count the samples unless `batch_size` is given.
    """
    x, y = _as_rows(x.detach()), _as_rows(y.detach())
    if (batch_x is None) != (batch_y is None):
        raise ValueError("batch_x and batch_y must be given together")
    if cosine:
        x, y = normalize(x), normalize(y)
    point_offsets = query_offsets = None
    if batch_x is not None and batch_y is not None:
        if batch_size is None:
            # Later samples of x have no queries.
            batch_size = int(batch_y[-1]) + 1 if len(batch_y) else 1
        point_offsets, query_offsets = _offsets(batch_x, batch_size), _offsets(batch_y, batch_size)
    rows, _ = voxops.nearest_neighbors(
        x, y, k, point_offsets=point_offsets, query_offsets=query_offsets
    )
    queries, slots = (rows >= 0).nonzero(as_tuple=True)
    return torch.stack([queries, rows[queries, slots].long()])


def grid_cluster(
    pos: Tensor, size: Tensor, start: Tensor | None = None, end: Tensor | None = None
) -> Tensor:
    """int64 [N]: the number of the cell of each of `pos` [N, D], with the first axis fastest.

    The grid has cells of `size` [D], and reaches from `start` to `end`, which default to the
    points' bounds. The call does not wait for the device.
    """
    pos = _as_rows(pos.detach())
    if len(pos) == 0:
        return pos.new_empty(0, dtype=torch.int64)
    start = pos.amin(0) if start is None else start
    end = pos.amax(0) if end is None else end
    cells_per_axis = ((end - start) / size).long() + 1
    strides = pad(cells_per_axis[:-1].cumprod(0), (1, 0), value=1)
    return (((pos - start) / size).long() * strides).sum(1)


__getattr__ = lacking("torch_cluster", "the package torch-cluster")
