"""References, cases and samples for gathering rows."""

import math

import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing.case import FLOATS, INDICES, Trial, case
from voxops._testing.sample import Calls, Scene, samples

# References. They call nothing of voxops.


def gathered(features: Tensor, rows: Tensor, weights: Tensor | None = None) -> Tensor:
    """A batch with channels last, by plain indexing."""
    points = features.shape[1]
    is_present = (rows >= 0) & (rows < points)
    padded = torch.nn.functional.pad(features, (0, 0, 0, 1))
    sample = torch.arange(len(rows)).view(-1, *[1] * (rows.dim() - 1))
    terms = padded[sample, rows.long().where(is_present, points)]
    return terms if weights is None else (terms * weights.where(is_present, 0)[..., None]).sum(-2)


# Conformance cases.


def check_gather(
    t: Trial, features: Tensor, rows: Tensor, weighted: bool, channels_first: bool
) -> None:
    """`features` are [B, N, C] in either case."""
    axis = 1 if channels_first else -1
    inputs = [features.movedim(-1, axis).contiguous()]
    inputs += [t.floats(*rows.shape, dtype=features.dtype)] if weighted else []
    t.multilinear(
        lambda f, w=None: voxops.gather(f, t.put(rows), w, channels_first=channels_first),
        lambda f, w=None: gathered(f.movedim(axis, -1), rows, w).movedim(-1, axis),
        *(t.put(x).requires_grad_() for x in inputs),
    )


FORMS = {"weighted": (False, True), "channels_first": (False, True)}


@case("gather", **FORMS, dtype=FLOATS, channels=(3, 40))
@case("gather", **FORMS, dtype=(torch.float32,), channels=(0, 1, 133))
def values_and_gradients(
    t: Trial, weighted: bool, channels_first: bool, dtype: torch.dtype, channels: int
) -> None:
    features = t.floats(3, 50, channels, dtype=dtype)
    check_gather(t, features, t.ints(-2, 52, 3, 7, 11, 5), weighted, channels_first)


@case("gather", **FORMS, empty=("samples", "points", "results", "terms"))
def an_empty_axis(t: Trial, weighted: bool, channels_first: bool, empty: str) -> None:
    size = {"samples": 2, "points": 5, "results": 6, "terms": 3} | {empty: 0}
    rows = t.ints(-1, 5, size["samples"], size["results"], size["terms"])
    check_gather(t, t.floats(size["samples"], size["points"], 4), rows, weighted, channels_first)


@case("gather", dtype=INDICES, channels_first=(False, True))
def a_gap_gives_zeros_and_no_gradient(t: Trial, dtype: torch.dtype, channels_first: bool) -> None:
    """No row reaches another sample, and none wraps round into range."""
    limits = torch.iinfo(dtype)
    gaps = [-1, 2, 3, limits.min, limits.max, limits.min + 1, limits.max // 2 + 2]
    rows = t.put(torch.tensor([[*gaps, 1]] * 2, dtype=dtype))
    features = t.put(torch.full((2, 2, 2), 3.0)).requires_grad_()
    weights = t.put(torch.tensor([[math.nan] * len(gaps) + [2]] * 2)).requires_grad_()
    axis = 1 if channels_first else -1
    plain = voxops.gather(features, rows, channels_first=channels_first)
    t.equal(plain.movedim(axis, -1), [[[0.0, 0.0]] * len(gaps) + [[3.0, 3.0]]] * 2)
    blended = voxops.gather(features, rows, weights, channels_first=channels_first)
    t.equal(blended, [[6.0, 6.0]] * 2)
    of_features, of_weights = torch.autograd.grad(blended.sum(), (features, weights))
    t.equal(of_features.movedim(axis, -1), [[[0.0, 0.0], [2.0, 2.0]]] * 2)
    t.equal(of_weights, [[0.0] * len(gaps) + [6.0]] * 2)


@case("gather", dtype=(torch.float16, torch.bfloat16), channels_first=(False, True))
def accumulates_in_float32(t: Trial, dtype: torch.dtype, channels_first: bool) -> None:
    """The weights stay in float32 too, and one point takes every use."""
    one = t.put(torch.ones(1, 1, 1, dtype=dtype)).requires_grad_()
    rows, weights = t.put(torch.zeros(1, 16, 256).int()), torch.tensor([1 + 2**-12, -1] * 128)
    total = voxops.gather(one, rows, channels_first=channels_first).sum()
    t.equal(torch.autograd.grad(total, one)[0], [[[4096]]], dtype)
    blended = voxops.gather(one, rows[:, 0], t.put(weights[None]), channels_first=channels_first)
    t.equal(blended, [[2**-5]], dtype)


@case("gather", rank=(0, 1, 3))
def features_without_a_batch(t: Trial, rank: int) -> None:
    rows = t.ints(-1, 9, *(4, 5, 6)[:rank], dtype=torch.int64)
    t.multilinear(
        lambda f: voxops.gather(f, t.put(rows)),
        lambda f: gathered(f[None], rows[None])[0],
        t.put(t.floats(9, 8)).requires_grad_(),
    )


# Sample arguments.


def some_gathers(s: Scene) -> Calls:
    for shape, channels_first in (((2, 3, s.rows // 4), True), ((2, s.rows // 4, 3), False)):
        yield {
            "features": s.leaf(*shape),
            "rows": s.put(s.ints(-1, s.rows // 4 + 1, 2, s.rows // 6, 2)),
            "channels_first": channels_first,
        }


@samples(voxops.gather)
@samples(ops.gather.default)
def gather(s: Scene) -> Calls:
    planes, rows = some_gathers(s)
    yield {**planes, "weights": s.leaf(*planes["rows"].shape)}
    yield {"features": s.leaf(s.rows // 4, 4), "rows": rows["rows"].long()}


@samples(ops._gather_backward.default)
def _gather_backward(s: Scene) -> Calls:
    _, call = some_gathers(s)
    shape, rows = call["features"].shape, call["rows"]
    sources, order, offsets = ops._group_cells(rows.flatten(1), [shape[1]], True)
    yield {
        "grad": s.leaf(2, rows.shape[1], 3),
        "rows": rows,
        "weights": s.leaf(*rows.shape),
        "sources": sources,
        "order": order,
        "offsets": offsets,
        "shape": list(shape),
        "channels_first": False,
    }


@samples(ops._gather_weight_gradient.default)
def _gather_weight_gradient(s: Scene) -> Calls:
    call, _ = some_gathers(s)
    yield {"grad": s.leaf(2, 3, call["rows"].shape[1]), **call}
