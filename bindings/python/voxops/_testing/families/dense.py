"""Cases and samples for dense grids, and for spconv's layers, which are held against them."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import voxops
from voxops import spconv
from voxops._runtime.arguments import accumulator_of
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, Trial, case
from voxops._testing.sample import Calls, Scene, on_sparse, samples

SHAPE = [7, 10]


def some_indices(t: Trial, count: int) -> Tensor:
    """Distinct cells of two samples, in no order."""
    cells = torch.cartesian_prod(*map(torch.arange, (2, *SHAPE))).int()
    return cells[t.floats(len(cells)).argsort()[:count]]


def channels_last(features: Tensor, indices: Tensor) -> Tensor:
    grid = features.new_zeros(2, *SHAPE, features.shape[1])
    return grid.index_put(tuple(indices.long().T), features)


@case("dense", dtype=FLOATS, channels=(1, 40), channels_first=(True, False), count=(0, 60))
def rows_go_to_their_cells(
    t: Trial, dtype: torch.dtype, channels: int, channels_first: bool, count: int
) -> None:
    indices = some_indices(t, count)
    t.multilinear(
        lambda f: spconv.SparseConvTensor(f, t.put(indices), SHAPE, 2).dense(channels_first),
        lambda f: channels_last(f, indices).movedim(-1, 1 if channels_first else -1),
        t.put(t.floats(count, channels, dtype=dtype)).requires_grad_(),
    )


@case("dense", dtype=FLOATS, stride=(1, 2, 3), folded=(False, True))
def a_clipped_convolution_equals_a_dense_one(
    t: Trial, dtype: torch.dtype, stride: int, folded: bool
) -> None:
    indices, features = some_indices(t, 30), t.floats(30, 8, dtype=dtype)
    weight, mean = t.floats(16, 3, 3, 8, dtype=dtype), t.floats(16, dtype=dtype)
    layer, norm = spconv.SparseConv2d(8, 16, 3, stride, 1, bias=False), torch.nn.BatchNorm1d(16)
    layer.weight, norm.running_mean = torch.nn.Parameter(weight), mean
    layers = spconv.SparseSequential(layer, *([norm, torch.nn.ReLU()] if folded else []))
    x = spconv.SparseConvTensor(t.put(features), t.put(indices), SHAPE, 2)
    with torch.no_grad():
        got = layers.to(t.device, dtype).eval()(x).dense()

    def convolved(values: Tensor, taps: Tensor) -> Tensor:
        grid = channels_last(values.double(), indices).movedim(-1, 1)
        return functional.conv2d(grid, taps.double().movedim(-1, 1), None, stride, 1)

    want, magnitude = convolved(features, weight), convolved(features.abs(), weight.abs())
    if folded:
        want = ((want - mean.double()[:, None, None]) / (1 + norm.eps) ** 0.5).relu()
        # A backend may round the weight once more, when it folds the norm into it.
        rounding = 1 + torch.finfo(dtype).eps / (4 * torch.finfo(accumulator_of(dtype)).eps)
        want, magnitude = want * (magnitude > 0), (magnitude + mean.abs().max()) * rounding
    t.close(got, want, dtype, float(magnitude.max()))


# Sample arguments.


@samples(on_sparse(voxops.SparseTensor.dense), needs_rows=1)
def dense(s: Scene) -> Calls:
    yield {**s.sparse(), "min_coordinate": 0}


@samples(ops._to_dense.default)
def _to_dense(s: Scene) -> Calls:
    grid = {"coords": s.coords(), "low": [0, 0, -1], "step": [1, 1, 1], "size": [2, 3, 6]}
    for channels_first in (True, False):
        yield {"features": s.leaf(s.rows, 4), **grid, "channels_first": channels_first}


@samples(ops._from_dense.default)
def _from_dense(s: Scene) -> Calls:
    grid = {"coords": s.coords(), "low": [0, 0, -1], "step": [1, 1, 1]}
    for channels_first in (True, False):
        yield {"dense": s.leaf(2, 3, 4, 5), **grid, "channels_first": channels_first}


def down_and_up(features: Tensor, indices: Tensor, weight: Tensor, **geometry: Any) -> Tensor:
    """A strided convolution, its inverse and a submanifold one, whose weights are stacked."""
    layers = spconv.SparseSequential(
        spconv.SparseConv2d(2, 2, 3, **geometry, bias=False, indice_key="down"),
        spconv.SparseInverseConv2d(2, 2, 3, "down", bias=False),
        spconv.SubMConv2d(2, 2, 3, bias=False),
    )
    weights = dict(zip(layers.state_dict(), weight, strict=True))
    x = spconv.SparseConvTensor(features, indices, [9, 9], 2)
    output: Tensor = torch.func.functional_call(layers, weights, x).features
    return output


@samples(down_and_up, lowered=("features", "weight"), runs_torch_kernels=True)
def spconv_layers(s: Scene) -> Calls:
    for indices in (s.coords(), s.cells()):
        operands = {"features": s.leaf(s.rows, 2), "weight": s.leaf(3, 2, 3, 3, 2)}
        yield {**operands, "indices": indices, "stride": 2, "padding": 1}
