"""Two references for spconv's layers, in float64 on the CPU, which use nothing of voxops.

Dense torch is the definition for distinct rows inside a small grid. Brute force over a dictionary
of cells also covers repeated rows, rows outside the grid, and grids too large to allocate.
"""

import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional


class Rows(NamedTuple):
    features: Tensor
    cells: list[tuple[int, ...]]
    shape: list[int]
    samples: int


class Keyed(NamedTuple):
    """What an inverse undoes: a layer, and the sparse tensor that it was given."""

    layer: nn.Module
    input: object


def rows_of(x):
    cells = [tuple(cell) for cell in x.indices.tolist()]
    return Rows(x.features.cpu().double(), cells, list(x.spatial_shape), x.batch_size)


def is_pooling(layer):
    return "Pool" in type(layer).__name__


def is_transposed(layer):
    return not is_pooling(layer) and layer.transposed


def is_submanifold(layer):
    return not is_pooling(layer) and layer.subm


def is_pointwise(layer):
    """Whether a layer is a convolution that takes the shortcut for a kernel of size 1."""
    has_one_tap = not is_pooling(layer) and math.prod(layer.kernel_size) == 1
    return has_one_tap and (layer.subm or math.prod(layer.stride) == 1)


def keeps_rows(layer):
    return is_submanifold(layer) or is_pointwise(layer)


def weight_of(layer):
    """[out, k1..kD, in]. The shortcut reads the same memory as [in, out]."""
    weight = layer.weight.cpu().double()
    if is_pointwise(layer):
        return weight.view(layer.in_channels, layer.out_channels).T.reshape(weight.shape)
    return weight


def with_bias(layer, features):
    bias = getattr(layer, "bias", None)
    return features if bias is None else features + bias.cpu().double()


def spans_of(layer):
    return [d * (k - 1) + 1 for k, d in zip(layer.kernel_size, layer.dilation, strict=True)]


def output_shape(layer, shape):
    axes = list(zip(shape, spans_of(layer), layer.stride, layer.padding, strict=True))
    if is_transposed(layer):
        unpadded = [(size - 1) * s - 2 * p + span for size, span, s, p in axes]
        return [size + extra for size, extra in zip(unpadded, layer.output_padding, strict=True)]
    return [(size + 2 * p - span) // s + 1 for size, span, s, p in axes]


# Dense torch


def convolve_grid(grid, weight, stride, padding, dilation, output_padding=None):
    """torch's convolution by a weight [out, in, k1..kD]. `output_padding` makes it transposed."""
    dimension = len(stride)
    if dimension == 4:
        return _convolve_by_slices(grid, weight, stride, padding, dilation, output_padding)
    if output_padding is None:
        convolve = getattr(functional, f"conv{dimension}d")
        return convolve(grid, weight, None, stride, padding, dilation)
    convolve = getattr(functional, f"conv_transpose{dimension}d")
    weight = weight.transpose(0, 1)
    return convolve(grid, weight, None, stride, padding, output_padding, dilation=dilation)


def _convolve_by_slices(grid, weight, stride, padding, dilation, output_padding):
    """torch stops at three dimensions, so the first of four is a sum over its taps."""
    extent, taps, s, p, d = grid.shape[2], weight.shape[2], stride[0], padding[0], dilation[0]
    others = stride[1:], padding[1:], dilation[1:], output_padding and output_padding[1:]
    if output_padding is None:
        planes = (extent + 2 * p - d * (taps - 1) - 1) // s + 1
        joined = [(o * s - p + r * d, o, r) for o in range(planes) for r in range(taps)]
    else:
        planes = (extent - 1) * s - 2 * p + d * (taps - 1) + 1 + output_padding[0]
        joined = [(i, i * s - p + r * d, r) for i in range(extent) for r in range(taps)]
    sums = [0 * convolve_grid(grid[:, :, 0], weight[:, :, 0], *others)] * planes
    for i, o, r in joined:
        if 0 <= i < extent and 0 <= o < planes:
            sums[o] = sums[o] + convolve_grid(grid[:, :, i], weight[:, :, r], *others)
    return torch.stack(sums, 2)


def _windows(layer, grid, fill):
    """[B, C, *output, K]: the values under a pooling's taps."""
    grid = functional.pad(grid, [p for p in layer.padding[::-1] for _ in range(2)], value=fill)
    for axis, span in enumerate(spans_of(layer)):
        grid = grid.unfold(2 + axis, span, layer.stride[axis])[..., :: layer.dilation[axis]]
    return grid.flatten(-len(layer.stride))


def _places(rows):
    return tuple(torch.tensor(rows.cells, dtype=torch.int64).view(-1, len(rows.shape) + 1).T)


def as_grid(rows):
    """[B, C, *shape]."""
    grid = rows.features.new_zeros(rows.samples, *rows.shape, rows.features.shape[1])
    return grid.index_put(_places(rows), rows.features).movedim(-1, 1)


def by_dense_torch(layer, x, keyed=None):
    rows = rows_of(x)
    grid, mask = (
        as_grid(rows),
        as_grid(rows._replace(features=rows.features.new_ones(len(rows.cells), 1))),
    )
    weight = None if is_pooling(layer) else weight_of(layer).movedim(-1, 1)
    if keyed:
        target, undone = rows_of(keyed.input), keyed.layer
        axes = zip(target.shape, spans_of(undone), undone.stride, undone.padding, strict=True)
        lost = None if is_transposed(undone) else [(n + 2 * p - k) % s for n, k, s, p in axes]
        out = convolve_grid(grid, weight, undone.stride, undone.padding, undone.dilation, lost)
    elif keeps_rows(layer):
        target, centre = rows, [span // 2 for span in spans_of(layer)]
        out = convolve_grid(grid, weight, [1] * len(centre), centre, layer.dilation)
    else:
        geometry = [layer.stride, layer.padding, layer.dilation]
        geometry += [layer.output_padding] if is_transposed(layer) else []
        counts = convolve_grid(mask, mask.new_ones(1, 1, *layer.kernel_size), *geometry)
        cells = [tuple(cell) for cell in (counts[:, 0] > 0.5).nonzero().tolist()]
        target = rows._replace(cells=cells, shape=list(counts.shape[2:]))
        if weight is not None:
            out = convolve_grid(grid, weight, *geometry)
        elif "Max" in type(layer).__name__:
            out = _windows(layer, grid.masked_fill(mask == 0, -math.inf), -math.inf).max(-1).values
        else:
            out = _windows(layer, grid, 0.0).sum(-1) / counts.round().clamp(min=1)
    return target._replace(features=with_bias(layer, out.movedim(1, -1)[_places(target)]))


# Brute force


def taps_of(layer):
    """In the order of the weight, whose last axis varies fastest."""
    return list(itertools.product(*map(range, layer.kernel_size)))


def _finer(layer, cell, tap):
    axes = zip(cell[1:], tap, layer.stride, layer.padding, layer.dilation, strict=True)
    return cell[0], *(index * s - p + r * d for index, r, s, p, d in axes)


def _coarser(layer, cell, tap):
    """The cell that `_finer` leads here from, or None."""
    axes = zip(cell[1:], tap, layer.stride, layer.padding, layer.dilation, strict=True)
    steps = [divmod(index + p - r * d, s) for index, r, s, p, d in axes]
    return None if any(rest for _, rest in steps) else (cell[0], *(step for step, _ in steps))


def _beside(layer, cell, tap):
    axes = zip(cell[1:], tap, layer.kernel_size, layer.dilation, strict=True)
    return cell[0], *(index + (r - k // 2) * d for index, r, k, d in axes)


def new_rows(layer, rows):
    """What a layer that is not submanifold reaches inside its output's grid, ascending."""
    step, shape = _finer if is_transposed(layer) else _coarser, output_shape(layer, rows.shape)
    reached = {step(layer, cell, tap) for cell in rows.cells for tap in taps_of(layer)} - {None}
    bounds = rows.samples, *shape
    inside = [c for c in reached if all(0 <= i < n for i, n in zip(c, bounds, strict=True))]
    return rows._replace(cells=sorted(inside), shape=shape)


def first_rows(rows, wanted):
    """The first row in each of the wanted cells, or -1."""
    first = {cell: row for row, cell in reversed(list(enumerate(rows.cells)))}
    return torch.tensor([first.get(cell, -1) for cell in wanted], dtype=torch.int64)


def gathered(rows, table):
    """[M, K, C]: the rows that a table names, with zeros for -1."""
    return functional.pad(rows.features, (0, 0, 0, 1))[table]


def by_brute_force(layer, x, keyed=None):
    rows, source, taps = rows_of(x), keyed.layer if keyed else layer, taps_of(layer)
    if keyed:
        target, step = rows_of(keyed.input), _finer if is_transposed(source) else _coarser
    elif keeps_rows(layer):
        target, step = rows, _beside
    else:
        target, step = new_rows(layer, rows), _coarser if is_transposed(layer) else _finer
    wanted = [step(source, cell, tap) for cell in target.cells for tap in taps]
    table = first_rows(rows, wanted).view(-1, len(taps))
    if step is _beside:
        table[:, len(taps) // 2] = torch.arange(len(table))
    values, is_missing = gathered(rows, table), table[:, :, None] < 0
    if not is_pooling(layer):
        features = torch.einsum("mki,oki->mo", values, weight_of(layer).flatten(1, -2))
    elif "Max" in type(layer).__name__:
        features = values.masked_fill(is_missing, -math.inf).max(1).values
    else:
        features = values.sum(1) / (~is_missing).sum(1)
    return target._replace(features=with_bias(layer, features))


# Comparison


def assert_matches(y, want, leaves, in_order):
    """Compares rows, values and gradients. Whole upstream gradients keep whole sums exact."""
    got = rows_of(y)
    assert (y.indices.dtype, y.indices.device) == (torch.int32, y.features.device)
    assert (got.shape, got.samples) == (want.shape, want.samples)
    assert (got.cells if in_order else sorted(got.cells)) == want.cells
    features = want.features if in_order else want.features[first_rows(want, got.cells)]
    torch.testing.assert_close(y.features.cpu(), features.to(y.features.dtype))
    if features.requires_grad:
        upstream = torch.randint(1, 3, features.shape).double()
        torch.testing.assert_close(
            torch.autograd.grad(got.features, leaves, upstream, retain_graph=True),
            torch.autograd.grad(features, leaves, upstream, retain_graph=True),
        )


def checked(layer, x, keyed=None, reference=by_brute_force):
    """`layer(x)`, after it has been compared with a reference. An inverse needs `keyed`."""
    y = layer(x)
    leaves = [leaf for leaf in (x.features, *layer.parameters()) if leaf.requires_grad]
    assert_matches(y, reference(layer, x, keyed), leaves, bool(keyed) or keeps_rows(layer))
    return y
