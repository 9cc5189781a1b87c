"""The reductions of `torch_scatter`.

An empty group gives 0, or 1 for a product, and an index that names no group is dropped. Floating
sums, means, minima and maxima are ours, so they are the same in every run. A call waits for the
device only if it has to find the number of groups.
"""

import torch
from torch import Tensor

import voxops
from voxops._hooks.lacking import lacking
from voxops._hooks.torch_scatter import _rows


def _index_of_rows(index: Tensor, src: Tensor, dim: int) -> Tensor:
    """[N, 1] if one index serves a whole row, and otherwise [N, C]."""
    if index.dim() == 1:
        return index.expand(src.shape[dim]).unsqueeze(1)
    aligned = index.view(*index.shape, *[1] * (src.dim() - index.dim()))
    moved = aligned.expand_as(src).movedim(dim, 0)
    others = zip(moved.shape[1:], moved.stride()[1:], strict=True)
    if moved.numel() > 0 and all(size == 1 or stride == 0 for size, stride in others):
        return moved.as_strided((len(moved), 1), (moved.stride(0), 0))  # It was only expanded.
    return _rows.as_rows(moved, 0)


def _arguments(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None
) -> tuple[Tensor, Tensor, int]:
    """The rows, their index and the number of groups."""
    if out is not None:
        dim_size = out.shape[dim]
    elif dim_size is None:
        dim_size = int(index.max()) + 1 if index.numel() else 0
    return _rows.as_rows(src, dim), _index_of_rows(index, src, dim), int(dim_size)


def _extremes(
    src: Tensor, index: Tensor, dim: int, out: Tensor | None, dim_size: int | None, reduce: str
) -> tuple[Tensor, Tensor]:
    by_row = _rows.extremes(*_arguments(src, index, dim, out, dim_size), reduce)
    values, winners = (_rows.from_rows(result, src, dim) for result in by_row)
    if out is None:
        return values, winners
    no_winner = src.shape[dim]
    stays = (winners == no_winner) | (out >= values if reduce == "max" else out <= values)
    return out.copy_(torch.where(stays, out, values)), winners.masked_fill(stays, no_winner)


def scatter(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """Reduce `src` along `dim` into the groups that `index` names.

    `index` has one entry for each place on that axis, or expands to the shape of `src` once it is
    given trailing axes. What `out` holds takes part: a mean adds it to the sum, but not the count.
    """
    reduce = _rows.canonical(reduce)
    if out is None:
        values = _rows.reduced(*_arguments(src, index, dim, out, dim_size), reduce)
        return _rows.from_rows(values, src, dim)
    if reduce in ("min", "max"):
        return _extremes(src, index, dim, out, dim_size, reduce)[0]
    size = out.shape[dim]
    if reduce == "mul":
        return out.mul_(scatter(src, index, dim, None, size, "mul"))
    out.add_(scatter(src, index, dim, None, size, "sum"))
    if reduce == "sum":
        return out
    counts = scatter(torch.ones_like(src, dtype=torch.int64), index, dim, None, size).clamp(min=1)
    return out.div_(counts, rounding_mode=None if out.is_floating_point() else "floor")


def scatter_sum(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with 'sum'."""
    return scatter(src, index, dim, out, dim_size, "sum")


scatter_add = scatter_sum


def scatter_mean(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> Tensor:
    """`scatter` with 'mean'. The mean of integers is rounded down."""
    return scatter(src, index, dim, out, dim_size, "mean")


def scatter_min(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """`scatter` with 'min', and int64 places as for `scatter_max`."""
    return _extremes(src, index, dim, out, dim_size, "min")


def scatter_max(
    src: Tensor,
    index: Tensor,
    dim: int = -1,
    out: Tensor | None = None,
    dim_size: int | None = None,
) -> tuple[Tensor, Tensor]:
    """`scatter` with 'max', and the first place on the axis that holds each maximum, as int64.

    The axis's length marks a group that is empty, or whose result is what `out` held.
    """
    return _extremes(src, index, dim, out, dim_size, "max")


def segment_coo(
    src: Tensor,
    index: Tensor,
    out: Tensor | None = None,
    dim_size: int | None = None,
    reduce: str = "sum",
) -> Tensor:
    """`scatter` along the last axis of a sorted `index`."""
    return scatter(src, index, index.dim() - 1, out, dim_size, reduce)


def segment_csr(
    src: Tensor, indptr: Tensor, out: Tensor | None = None, reduce: str = "sum"
) -> Tensor:
    """Reduce the runs between the offsets `indptr` [..., S + 1], along its last axis.

    The result overwrites `out`.
    """
    reduce, dim = _rows.canonical(reduce), indptr.dim() - 1
    if indptr.numel() == indptr.shape[dim] and src.is_floating_point() and reduce != "mul":
        runs = voxops.reduce_by_offsets(_rows.as_rows(src, dim), indptr.flatten(), reduce)
        values = _rows.from_rows(runs, src, dim)
    else:
        places = torch.arange(src.shape[dim], device=src.device).expand(*indptr.shape[:-1], -1)
        index = torch.searchsorted(indptr.contiguous(), places.contiguous(), right=True) - 1
        values = scatter(src, index, dim, None, indptr.shape[dim] - 1, reduce)
    return values if out is None else out.copy_(values)


__getattr__ = lacking("torch_scatter", "the package torch-scatter")
