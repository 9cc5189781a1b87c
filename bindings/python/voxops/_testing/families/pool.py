"""References, cases and samples for local, transposed and global pooling."""

import itertools
import math
from collections.abc import Callable

import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing import sparse_references as ref
from voxops._testing.case import FLOATS, LAYOUTS, NOT_FLOAT32, REDUCTIONS, Trial, case
from voxops._testing.families.coordinates import GEOMETRIES, region_of, some_cells, tensor_on
from voxops._testing.sample import Calls, Scene, on_sparse, samples
from voxops._testing.sparse_references import Cell, Geometry

# References. They call nothing of voxops.


def windows(fine: list[Cell], coarse: list[Cell], g: Geometry, spacing: int) -> list[list[int]]:
    """For each coarse cell, the fine rows that it pools, in the order that breaks a tie."""
    if g.by_cell:
        parents = [ref.parent(cell, [spacing * step for step in g.stride]) for cell in fine]
        return [[row for row, p in enumerate(parents) if p == cell] for cell in coarse]
    row_at, offsets = {cell: row for row, cell in enumerate(fine)}, g.offsets(spacing)
    return [[row_at[m] for o in offsets if (m := ref.moved(cell, o)) in row_at] for cell in coarse]


def transposed(members: list[list[int]], fine_rows: int) -> list[list[int]]:
    result: list[list[int]] = [[] for _ in range(fine_rows)]
    for coarse_row, rows in enumerate(members):
        for row in rows:
            result[row].append(coarse_row)
    return result


def pooled(features: Tensor, members: list[list[int]], reduce: str) -> Tensor:
    """Differentiable. torch's max takes the first NaN, or else the first of a tie."""
    rows = [features[:0]]
    for window in (features[indices] for indices in members):
        if reduce == "max" and len(window):
            rows.append(window.max(0, keepdim=True).values)
        else:
            rows.append(window.sum(0, True) / (max(len(window), 1) if reduce == "mean" else 1))
    return torch.cat(rows)


# Conformance cases.


def check(
    t: Trial,
    x: voxops.SparseTensor,
    call: Callable[[voxops.SparseTensor], voxops.SparseTensor],
    cells: list[Cell],
    members: list[list[int]],
    reduce: str,
) -> None:
    """`call` must give `cells`, each the reduction of its `members` among the rows of `x`."""
    got, exact = call(x), x.F.detach().cpu().double().requires_grad_()
    want = pooled(exact, members, reduce)
    sizes = pooled(exact.detach().abs().nan_to_num(0, 0), members, reduce).flatten().tolist()
    t.equal(got.C, ref.as_coords(cells, x.D))
    t.close(got.F, want.detach(), x.dtype, max(sizes, default=0))
    t.equal(call(x.with_features(x.F.detach())).F, got.F.detach().cpu())
    grad = t.floats(*want.shape, dtype=x.dtype)
    (got_grad,) = torch.autograd.grad(got.F, x.F, t.put(grad))
    (want_grad,) = torch.autograd.grad(want, exact, grad.double(), retain_graph=True)
    sizes = torch.autograd.grad(want, exact, grad.double().abs())[0].flatten().tolist()
    t.close(got_grad, want_grad, x.dtype, max(sizes, default=0))


def check_pool(t: Trial, x: voxops.SparseTensor, g: Geometry, reduce: str) -> None:
    fine = ref.cells_of(x.C)
    coarse = ref.distinct(ref.parent(cell, g.stride) for cell in fine)
    members = windows(fine, coarse, g, 1)
    check(t, x, lambda x: voxops.pool(x, region_of(g), g.stride, reduce), coarse, members, reduce)


@case("pool", name=GEOMETRIES, reduce=REDUCTIONS, dtype=(torch.float32,), channels=(3,))
@case("pool", name=("k2s2", "k3"), reduce=REDUCTIONS, dtype=FLOATS, channels=(1, 17, 128))
@case("pool", name=("k2s2", "k3"), reduce=("max",), dtype=(torch.float32,), channels=(0, 1025))
def values_and_gradients(
    t: Trial, name: str, reduce: str, dtype: torch.dtype, channels: int
) -> None:
    g = GEOMETRIES[name]
    cells = some_cells(t, len(g.stride))
    x = tensor_on(t, cells, t.floats(len(cells), channels, dtype=dtype), len(g.stride))
    check_pool(t, x, g, reduce)


@case("pool", name=("k2s2", "k3"), layout=LAYOUTS)
def any_layout(t: Trial, name: str, layout: str) -> None:
    cells = some_cells(t, 3)
    check_pool(t, tensor_on(t, cells, t.floats(len(cells), 8), 3, layout), GEOMETRIES[name], "mean")


@case("pool", name=("k2s2", "k3"), reduce=REDUCTIONS)
def no_rows(t: Trial, name: str, reduce: str) -> None:
    check_pool(t, tensor_on(t, [], t.floats(0, 4), 3), GEOMETRIES[name], reduce)


@case("pool", name=("k2s2", "k3"))
def max_of_ties_and_special_values(t: Trial, name: str) -> None:
    cells = some_cells(t, 3)
    values = torch.tensor([-7, -7, -math.inf, -math.inf, math.nan])[t.ints(0, 5, len(cells), 4)]
    check_pool(t, tensor_on(t, cells, values, 3), GEOMETRIES[name], "max")


@case("pool", name=("k1", "k2s2", "k3", "k1s2"), reduce=REDUCTIONS)
def onto_a_target(t: Trial, name: str, reduce: str) -> None:
    g = GEOMETRIES[name]
    dimension = len(g.stride)
    fine, coarse = some_cells(t, dimension), some_cells(t, dimension, 60, g.stride[0])
    x, target = (
        tensor_on(t, fine, t.floats(len(fine), 3), dimension),
        ref.as_coords(coarse, dimension),
    )

    def call(x: voxops.SparseTensor) -> voxops.SparseTensor:
        return voxops.pool(x, region_of(g), g.stride, reduce, target=t.put(target))

    check(t, x, call, coarse, windows(fine, coarse, g, 1), reduce)


@case(
    "pool_transpose",
    name=GEOMETRIES,
    onto=("encoder", "target", "new"),
    reduce=("sum", "mean"),
    dtype=(torch.float32,),
)
@case(
    "pool_transpose",
    name=("k2s2", "k3"),
    onto=("encoder",),
    reduce=("mean",),
    dtype=NOT_FLOAT32,
)
def back_up(t: Trial, name: str, onto: str, reduce: str, dtype: torch.dtype) -> None:
    g = GEOMETRIES[name]
    dimension, region = len(g.stride), region_of(g)
    fine = some_cells(t, dimension, 40)
    encoded = voxops.pool(tensor_on(t, fine, t.floats(len(fine), 1), dimension), region, g.stride)
    x = encoded.with_features(t.put(t.floats(len(encoded), 8, dtype=dtype)).requires_grad_())
    coarse, target = ref.cells_of(x.C), None
    if onto == "target":
        fine = some_cells(t, dimension, 80)
        target = t.put(ref.as_coords(fine, dimension))
    elif onto == "new":
        whole_cell = [row[::-1] for row in itertools.product(*map(range, g.stride[::-1]))]
        offsets = whole_cell if g.by_cell else g.offsets()
        fine = ref.distinct(ref.moved(cell, offset) for cell in coarse for offset in offsets)

    def call(x: voxops.SparseTensor) -> tuple[voxops.SparseTensor, Tensor]:
        return voxops.pool_transpose(
            x,
            region,
            g.stride,
            reduce,
            target=target,
            expand_coordinates=onto == "new",
            return_counts=True,
        )

    members = transposed(windows(fine, coarse, g, 1), len(fine))
    check(t, x, lambda x: call(x)[0], fine, members, reduce)
    t.equal(call(x)[1], list(map(len, members)), torch.int32)


@case("global_pool", reduce=REDUCTIONS, dtype=FLOATS, rows=(0, 3, 20_000))
def shuffled_samples_come_out_in_order(
    t: Trial, reduce: str, dtype: torch.dtype, rows: int
) -> None:
    cells = some_cells(t, 2, rows)
    x = tensor_on(t, cells, t.ints(-3, 4, len(cells), 8).to(dtype), 2)
    samples = sorted({cell[0] for cell in cells})
    members = [[row for row, cell in enumerate(cells) if cell[0] == s] for s in samples]
    origins: list[Cell] = [(sample, 0, 0) for sample in samples]
    check(t, x, lambda x: voxops.global_pool(x, reduce), origins, members, reduce)


# Sample arguments.


@samples(on_sparse(voxops.pool))
def pool(s: Scene) -> Calls:
    yield {**s.sparse(), "kernel": 3, "stride": 1, "reduce": "max", "target": s.coords()[:9]}
    yield {**s.sparse(), "kernel": 2, "stride": 2, "reduce": "mean"}


@samples(on_sparse(lambda x, **options: voxops.pool_transpose(voxops.pool(x, 2, 2), **options)))
def pool_transpose(s: Scene) -> Calls:
    for size in (3, 2):
        yield {**s.sparse(), "kernel": size, "stride": 2, "reduce": "mean"}


@samples(on_sparse(voxops.global_pool))
def global_pool(s: Scene) -> Calls:
    yield {**s.sparse(), "reduce": "max"}


@samples(ops._pool.default)
def _pool(s: Scene) -> Calls:
    near, back = s.tables()
    for reduce in REDUCTIONS:
        yield {"features": s.leaf(s.rows, 4), "neighbors": near, "reverse": back, "reduce": reduce}
    yield {"features": s.leaf(s.rows, 4), "neighbors": near, "reverse": None, "reduce": "max"}


@samples(ops._pool_backward.default)
def _pool_backward(s: Scene) -> Calls:
    near, back = s.tables()
    maxima, counts, winners = ops._pool(s.values(s.rows, 4), near, back, "max")
    yield {"grad": maxima, "reverse": back, "counts": counts, "winners": winners, "reduce": "max"}
