"""References, cases and samples for sparse convolution."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import voxops
import voxops.minkowski
from voxops._runtime.native import ops
from voxops._testing import sparse_references as ref
from voxops._testing.case import FLOATS, LAYOUTS, Trial, case
from voxops._testing.families.coordinates import GEOMETRIES, region_of, some_cells, tensor_on
from voxops._testing.sample import Calls, Scene, on_sparse, samples
from voxops._testing.sparse_references import Cell

# Inputs, outputs and groups.
CHANNELS = {
    "1_1": (1, 1, 1),
    "3_17": (3, 17, 1),
    "4_32": (4, 32, 1),
    "64_64": (64, 64, 1),
    "128_96": (128, 96, 1),
    "17_384": (17, 384, 1),
    "1025_3": (1025, 3, 1),
    "channelwise_5": (5, 5, 5),
    "channelwise_32": (32, 32, 32),
    "narrow_groups": (6, 9, 3),
    "wide_groups": (34, 80, 2),
}


# References. They call nothing of voxops.


def convolved(
    features: Tensor, weight: Tensor, sources: list[Cell], targets: list[Cell], offsets: list[Cell]
) -> Tensor:
    """Differentiable. Each target sums the sources at its offsets, times their matrices."""
    row_at = {cell: row for row, cell in enumerate(sources)}
    table = [[row_at.get(ref.moved(cell, offset), -1) for offset in offsets] for cell in targets]
    padded = torch.cat([features, features.new_zeros(1, features.shape[1])])
    gathered = padded[torch.tensor(table, dtype=torch.long).view(-1, len(offsets))]
    groups = features.shape[1] // weight.shape[1]
    left, right = gathered.unflatten(2, (groups, -1)), weight.unflatten(2, (groups, -1))
    return torch.einsum("mkgi,kigo->mgo", left, right).flatten(1)


# Conformance cases.


def check(
    t: Trial,
    x: voxops.SparseTensor,
    call: Callable[..., voxops.SparseTensor],
    cells: list[Cell],
    offsets: list[Cell],
    outputs: int = 5,
    groups: int = 1,
) -> None:
    """call(x, weight, bias=...) must give `cells`, each a sum over the rows of `x` at `offsets`."""
    shapes = (len(offsets), x.shape[1] // groups, outputs), (outputs,)
    weight, bias = (t.put(t.floats(*shape, dtype=x.dtype)).requires_grad_() for shape in shapes)
    sources = ref.cells_of(x.C)

    def ours(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        result = call(x.with_features(features), weight, bias=bias, groups=groups)
        t.equal(result.C, ref.as_coords(cells, x.D))
        return result.F

    def reference(features: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return convolved(features, weight, sources, cells, offsets) + bias

    t.multilinear(ours, reference, x.F, weight, bias)


def bound(
    function: Callable[..., voxops.SparseTensor], name: str, **options: object
) -> Callable[..., voxops.SparseTensor]:
    g = GEOMETRIES[name]
    return lambda x, weight, **more: function(x, weight, region_of(g), g.stride, **options, **more)


def negated(offsets: list[Cell]) -> list[Cell]:
    return [tuple(-step for step in offset) for offset in offsets]


@case("convolve", name=("k3",), channels=CHANNELS, dtype=FLOATS)
@case("convolve", name=("k2s2", "k5s2"), channels=("3_17", "channelwise_32"), dtype=FLOATS[:1])
def any_channels(t: Trial, name: str, channels: str, dtype: torch.dtype) -> None:
    g, (inputs, outputs, groups) = GEOMETRIES[name], CHANNELS[channels]
    fine = some_cells(t, 3, 200)
    x = tensor_on(t, fine, t.floats(len(fine), inputs, dtype=dtype), 3)
    coarse = ref.distinct(ref.parent(cell, g.stride) for cell in fine)
    check(t, x, bound(voxops.convolve, name), coarse, g.offsets(), outputs, groups)


@case("convolve", name=GEOMETRIES, onto=("strided", "target", "new"))
def any_geometry(t: Trial, name: str, onto: str) -> None:
    g = GEOMETRIES[name]
    dimension, target = len(g.stride), None
    fine = some_cells(t, dimension, 60)
    coarse = ref.distinct(ref.parent(cell, g.stride) for cell in fine)
    if onto == "target":
        coarse = some_cells(t, dimension, 60, g.stride[0])
        target = t.put(ref.as_coords(coarse, dimension))
    elif onto == "new":
        reached = (ref.moved(cell, offset, -1) for cell in fine for offset in g.offsets())
        coarse = ref.distinct(cell for cell in reached if cell == ref.parent(cell, g.stride))
    x = tensor_on(t, fine, t.floats(len(fine), 3), dimension)
    call = bound(voxops.convolve, name, target=target, expand_coordinates=onto == "new")
    check(t, x, call, coarse, g.offsets())


@case("convolve_transpose", name=GEOMETRIES, onto=("encoder", "target", "new"))
def back_up(t: Trial, name: str, onto: str) -> None:
    g = GEOMETRIES[name]
    dimension, target = len(g.stride), None
    fine = some_cells(t, dimension, 30)
    pooled = voxops.pool(tensor_on(t, fine, t.floats(len(fine), 1), dimension), 1, g.stride)
    x = pooled.with_features(t.put(t.floats(len(pooled), 3)).requires_grad_())
    if onto == "target":
        fine = some_cells(t, dimension, 80)
        target = t.put(ref.as_coords(fine, dimension))
    elif onto == "new":
        fine = ref.distinct(ref.moved(c, step) for c in ref.cells_of(x.C) for step in g.offsets())
    call = bound(voxops.convolve_transpose, name, target=target, expand_coordinates=onto == "new")
    check(t, x, call, fine, negated(g.offsets()))


@case("convolve", layout=LAYOUTS, dtype=(torch.float16, torch.float32), groups=(1, 8))
def any_layout(t: Trial, layout: str, dtype: torch.dtype, groups: int) -> None:
    cells = some_cells(t, 3)
    x = tensor_on(t, cells, t.floats(len(cells), 8, dtype=dtype), 3, layout)

    def call(
        x: voxops.SparseTensor, weight: Tensor, bias: Tensor, groups: int
    ) -> voxops.SparseTensor:
        strided = weight.permute(2, 0, 1).contiguous().permute(1, 2, 0)
        return voxops.convolve(x, strided, 3, bias=bias.repeat_interleave(2)[::2], groups=groups)

    check(t, x, call, cells, GEOMETRIES["k3"].offsets(), 8, groups)


@case("convolve", targets=(0, 20), groups=(1, 4))
def no_rows(t: Trial, targets: int, groups: int) -> None:
    cells = some_cells(t, 3, targets)
    call = bound(voxops.convolve, "k3", target=t.put(ref.as_coords(cells, 3)))
    check(
        t, tensor_on(t, [], t.floats(0, 4), 3), call, cells, GEOMETRIES["k3"].offsets(), 4, groups
    )


@case("convolve", dtype=FLOATS)
def nan_reaches_only_its_neighbours(t: Trial, dtype: torch.dtype) -> None:
    values = torch.tensor([[math.nan], [1], [2], [math.inf], [4]], dtype=dtype)
    x = tensor_on(t, [(0, 0), (0, 1), (0, 2), (0, 7), (0, 9)], values, 1)
    result = voxops.convolve(x, t.put(torch.ones(3, 1, 1, dtype=dtype)), 3)
    t.equal(result.F[:, 0], [math.nan, math.nan, 3, math.inf, 4], dtype)


@case("convolve", dtype=FLOATS[:2])
def sums_in_float32(t: Trial, dtype: torch.dtype) -> None:
    x = tensor_on(t, [(0, place) for place in range(4096)], torch.ones(4096, 1, dtype=dtype), 1)
    weight = t.put(torch.ones(4096, 1, 1, dtype=dtype))
    t.equal(voxops.convolve(x, weight, 4096, 4096).F, [[4096]], dtype)
    scale = weight[0].clone().requires_grad_()
    t.equal(torch.autograd.grad(voxops.convolve(x, scale, 1).F, scale, x.F)[0], [[4096]], dtype)


# Sample arguments.


LOWERED = ("features", "weight", "bias", "residual")


@samples(on_sparse(voxops.convolve), lowered=LOWERED)
def convolve(s: Scene) -> Calls:
    parameters = {"weight": s.leaf(9, 4, 2), "bias": s.leaf(2)}
    yield {**s.sparse(), **parameters, "kernel": 3, "stride": 1, "groups": 1}
    yield {**s.sparse(), "weight": s.leaf(4, 2, 6), "kernel": 2, "stride": 2, "groups": 2}


def transposed_from_stride_2(features: Tensor, coordinates: Tensor, **options: Any) -> Any:
    return voxops.convolve_transpose(voxops.SparseTensor(features, 2 * coordinates, 2), **options)


@samples(transposed_from_stride_2, lowered=LOWERED)
def convolve_transpose(s: Scene) -> Calls:
    yield {**s.sparse(), "weight": s.leaf(9, 4, 2), "kernel": 3, "stride": 2}


@samples(voxops.convolution_path)
def convolution_path(s: Scene) -> Calls:
    yield {"weight": s.values(9, 4, 2), "groups": 1}


def channelwise_layer(x: voxops.SparseTensor, **settings: Any) -> Any:
    layer = voxops.minkowski.MinkowskiChannelwiseConvolution(**settings, dimension=2)
    torch.nn.init.constant_(layer.kernel, 0.5)
    return layer.to(x.device, x.dtype)(x)


@samples(on_sparse(channelwise_layer), lowered=LOWERED)
def channelwise(s: Scene) -> Calls:
    yield {**s.sparse(), "in_channels": 4, "kernel_size": 3, "stride": 2, "dilation": 1}


@samples(ops._convolution_plan.default)
@samples(ops._convolution_pairs.default)
def _planners(s: Scene) -> Calls:
    yield {"table": s.tables()[0], "sources": s.rows}


@samples(ops._convolve.default, lowered=LOWERED)
def _convolve(s: Scene) -> Calls:
    near, back = s.tables()
    product = {"features": s.leaf(s.rows, 4), "weight": s.leaf(3, 2, 6), "groups": 2}
    epilogue = {"bias": s.leaf(6), "residual": s.leaf(s.rows, 6), "relu": True}
    plans = {
        "plan": ops._convolution_plan(near, s.rows),
        "reverse": back,
        "reverse_plan": ops._convolution_plan(back, s.rows),
        "pairs": ops._convolution_pairs(near, s.rows),
    }
    yield {**product, **epilogue, "neighbors": near, "mirrored": False, **plans}
    bare = {**product, "bias": None, "residual": None, "relu": False, **dict.fromkeys(plans)}
    for mirrored in (False, True):
        yield {**bare, "neighbors": near, "mirrored": mirrored}
    unrecorded = {
        name: x.detach() if torch.is_tensor(x) else x for name, x in (product | epilogue).items()
    }
    yield {**bare, **unrecorded, "neighbors": near, "mirrored": False}


@samples(ops._convolve_normalized.default, lowered=LOWERED)
def _convolve_normalized(s: Scene) -> Calls:
    near, _ = s.tables()
    for operand, has_extras in ((s.values, True), (s.leaf, True), (s.values, False)):
        extras = {name: operand(6) for name in ("bias", "scale", "shift")}
        extras["residual"] = operand(s.rows, 6)
        yield {
            "features": operand(s.rows, 4),
            "weight": operand(3, 2, 6),
            "groups": 2,
            "mean": s.values(6),
            "variance": s.values(6).abs() + 0.5,
            "eps": 1e-3,
            **(extras if has_extras else dict.fromkeys(extras)),
            "relu": has_extras,
            "neighbors": near,
            "plan": ops._convolution_plan(near, s.rows),
        }


@samples(ops._convolve_backward_input.default)
def _convolve_backward_input(s: Scene) -> Calls:
    near, _ = s.tables()
    operands = {"grad": s.values(s.rows, 6), "weight": s.values(3, 2, 6), "groups": 2}
    yield {
        **operands,
        "reverse": near,
        "plan": ops._convolution_plan(near, s.rows),
        "mirrored": True,
    }


@samples(ops._convolve_backward_weight.default)
def _convolve_backward_weight(s: Scene) -> Calls:
    near, _ = s.tables()
    operands = {"features": s.leaf(s.rows, 4), "grad": s.leaf(s.rows, 6), "groups": 2}
    yield {**operands, "neighbors": near, "pairs": ops._convolution_pairs(near, s.rows)}


@samples(ops._sum_rows.default)
def _sum_rows(s: Scene) -> Calls:
    yield {"rows": s.leaf(s.rows, 4)}
