"""Cases and samples for coordinate maps, and for the tensors that lie on them."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import voxops
from voxops._runtime.native import ops
from voxops._testing import sparse_references as ref
from voxops._testing.case import Trial, case
from voxops._testing.sample import Calls, Scene, on_sparse, samples
from voxops._testing.sparse_references import Cell, Geometry

GEOMETRIES = {
    "k1": Geometry("cube", (1, 1, 1), (1, 1, 1)),
    "k1s2": Geometry("cube", (1, 1), (2, 2)),
    "k2s2": Geometry("cube", (2, 2, 2), (2, 2, 2)),
    "k3": Geometry("cube", (3, 3, 3), (1, 1, 1)),
    "k3s2_1d": Geometry("cube", (3,), (2,)),
    "k3s3": Geometry("cube", (3, 3), (3, 3), dilation=2),
    "k5s2": Geometry("cube", (5, 5, 5), (2, 2, 2)),
    "even_dilated": Geometry("cube", (4, 2), (1, 2), dilation=2),
    "unequal_4d": Geometry("cube", (2, 2, 2, 3), (2, 2, 2, 1)),
    "cross": Geometry("cross", (5, 3, 7), (2, 1, 2)),
    "cross_7d": Geometry("cross", (3,) * 7, (1,) * 7),
    "custom": Geometry("custom", ((2, -1), (0, 0), (-3, 1), (1, 1)), (2, 1)),
}


def region_of(geometry: Geometry) -> voxops.KernelRegion:
    region: voxops.KernelRegion = getattr(voxops.KernelRegion, geometry.kind)(
        geometry.shape, geometry.dilation
    )
    return region


def some_cells(t: Trial, dimension: int, rows: int = 150, spacing: int = 1) -> list[Cell]:
    """Distinct, shuffled cells around the origin, in samples 0, 1 and 3."""
    reach = max(1, round(rows ** (1 / dimension) / 2))
    samples = torch.tensor([0, 1, 3])[t.ints(0, 3, rows, 1)]
    positions = spacing * t.ints(-reach, reach, rows, dimension)
    return ref.distinct(ref.cells_of(torch.cat([samples, positions], 1)))


def tensor_on(
    t: Trial, cells: list[Cell], values: Tensor, dimension: int, layout: str = "contiguous"
) -> voxops.SparseTensor:
    coords = t.put(ref.as_coords(cells, dimension), layout)
    return voxops.SparseTensor(t.put(values, layout).requires_grad_(), coords)


def inserted(
    t: Trial, manager: voxops.CoordinateManager, cells: list[Cell], spacing: int = 1
) -> voxops.CoordinateMapKey:
    return manager.insert_and_map(t.put(ref.as_coords(cells, manager.D)), spacing)[0]


def check_map(
    t: Trial, manager: voxops.CoordinateManager, key: voxops.CoordinateMapKey, cells: list[Cell]
) -> None:
    t.equal(manager.get_coordinates(key), ref.as_coords(cells, manager.D))


@case("coordinates", name=GEOMETRIES, rows=(0, 150))
def kernel_maps(t: Trial, name: str, rows: int) -> None:
    g = GEOMETRIES[name]
    manager, cells = voxops.CoordinateManager(len(g.stride)), some_cells(t, len(g.stride), rows, 2)
    fine = inserted(t, manager, cells, 2)
    coarse = manager.stride(fine, g.stride)
    parents = ref.distinct(ref.parent(cell, [2 * step for step in g.stride]) for cell in cells)
    check_map(t, manager, coarse, parents)
    for reverse, sign, sources, targets in ((False, 1, cells, parents), (True, -1, parents, cells)):
        row_at, offsets = {cell: row for row, cell in enumerate(sources)}, g.offsets(2)
        table = [[row_at.get(ref.moved(cell, o, sign), -1) for o in offsets] for cell in targets]
        want = torch.tensor(table, dtype=torch.int32).view(-1, len(offsets))
        t.equal(manager.neighbors(fine, coarse, region_of(g), reverse=reverse), want)


@case("coordinates", name=GEOMETRIES)
def expansion(t: Trial, name: str) -> None:
    g = GEOMETRIES[name]
    manager, cells = voxops.CoordinateManager(len(g.stride)), some_cells(t, len(g.stride), 40)
    key = manager.expand(inserted(t, manager, cells), region_of(g), g.stride)
    seeing = (ref.moved(cell, offset, -1) for cell in cells for offset in g.offsets())
    check_map(t, manager, key, ref.distinct(c for c in seeing if ref.parent(c, g.stride) == c))


@case("coordinates")
def many_rows(t: Trial) -> None:
    manager, cells = voxops.CoordinateManager(3), some_cells(t, 3, 20_000)
    key, row_at = inserted(t, manager, cells), {cell: row for row, cell in enumerate(cells)}
    offsets = Geometry("cross", (3, 3, 3), (1, 1, 1)).offsets()
    table = [[row_at.get(ref.moved(cell, o), -1) for o in offsets] for cell in cells]
    t.equal(manager.neighbors(key, key, voxops.KernelRegion.cross(3)), table, torch.int32)


@case("coordinates")
def all_of_int32(t: Trial) -> None:
    low, high = -(2**31), 2**31 - 1
    manager = voxops.CoordinateManager(1)
    key = inserted(t, manager, [(0, high), (0, low), (0, 16777219)])
    t.equal(manager.neighbors(key, key, 3), [[-1, row, -1] for row in range(3)], torch.int32)
    t.raises("overflow", lambda: manager.stride(key, 3))
    t.raises("overflow", lambda: manager.expand(key, 3))
    check_map(t, manager, manager.stride(key, 2), [(0, high - 1), (0, low), (0, 16777218)])


@case("coordinates")
def a_union_is_grouped_by_sample(t: Trial) -> None:
    manager, sets = voxops.CoordinateManager(2), [some_cells(t, 2, rows) for rows in (60, 0, 90)]
    key, places = manager.union([inserted(t, manager, cells) for cells in sets])
    united = sorted(ref.distinct(cell for cells in sets for cell in cells), key=lambda c: c[0])
    check_map(t, manager, key, united)
    for cells, rows in zip(sets, places, strict=True):
        t.equal(rows, [united.index(cell) for cell in cells], torch.int64)


@case("coordinates")
def pruning_and_origins(t: Trial) -> None:
    manager, cells = voxops.CoordinateManager(2), some_cells(t, 2)
    key = inserted(t, manager, cells)
    kept, _ = manager.prune(key, t.put(torch.tensor([cell[0] != 1 for cell in cells])))
    check_map(t, manager, kept, [cell for cell in cells if cell[0] != 1])
    check_map(t, manager, manager.origin(kept), [(0, 0, 0), (3, 0, 0)])
    inserted(t, manager, [(7, 1, 1)])
    check_map(t, manager, manager.origin(), [(sample, 0, 0) for sample in (0, 1, 3, 7)])


# Sample arguments.


@samples(voxops.SparseTensor)
def sparse_tensor(s: Scene) -> Calls:
    yield {"features": s.leaf(s.rows, 4), "coordinates": s.coords() // 2, "tensor_stride": 1}


def there_and_back(features: Tensor, coordinates: Tensor, tensor_stride: int) -> Any:
    field = voxops.TensorField(features, coordinates)
    return field.sparse(tensor_stride).slice(field)


@samples(there_and_back)
def field_and_slice(s: Scene) -> Calls:
    yield {"features": s.leaf(s.rows, 4), "coordinates": s.coords() + 0.25, "tensor_stride": 2}


@samples(voxops.to_sparse)
def to_sparse(s: Scene) -> Calls:
    yield {"x": s.leaf(s.rows // 15, 4, 5, 3), "format": "BCXX"}


@samples(voxops.to_sparse_all)
def to_sparse_all(s: Scene) -> Calls:
    yield {"dense_tensor": s.leaf(s.rows // 15, 4, 5, 3)}


@samples(on_sparse(voxops.SparseTensor.coordinates_and_features_at), needs_rows=2)
def one_sample(s: Scene) -> Calls:
    yield {**s.sparse(), "batch_index": 1}


@samples(on_sparse(voxops.prune))
def prune(s: Scene) -> Calls:
    yield {**s.sparse(), "mask": s.values(s.rows) > 0}


@samples(on_sparse(lambda x, more: voxops.cat(x, x.with_features(more))))
def cat(s: Scene) -> Calls:
    yield {**s.sparse(), "more": s.leaf(s.rows, 2)}


def on_two_maps(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(x: voxops.SparseTensor, other_features: Tensor, other_coordinates: Tensor) -> Any:
        manager = x.coordinate_manager
        other = voxops.SparseTensor(other_features, other_coordinates, coordinate_manager=manager)
        return function(x, other)

    return on_sparse(call)


@samples(on_two_maps(voxops.union))
def union(s: Scene) -> Calls:
    yield {**s.sparse(), "other_features": s.leaf(s.rows, 4), "other_coordinates": s.coords() + 1}


@samples(on_two_maps(operator.sub))
def subtract(s: Scene) -> Calls:
    yield from union(s)


def derived_map(method: str) -> Callable[..., Any]:
    def call(x: voxops.SparseTensor, **geometry: Any) -> Tensor:
        manager = x.coordinate_manager
        return manager.get_coordinates(getattr(manager, method)(x.coordinate_map_key, **geometry))

    return on_sparse(call)


@samples(derived_map("stride"))
def stride(s: Scene) -> Calls:
    yield {**s.sparse(), "stride": 2}


@samples(derived_map("expand"))
def expand(s: Scene) -> Calls:
    yield {**s.sparse(), "kernel": 3, "stride": 2}


@samples(ops._narrow_coordinates.default)
def _narrow_coordinates(s: Scene) -> Calls:
    yield {"coords": s.cells().long()}


@samples(ops._distinct_coordinates.default)
@samples(ops._unite.default)
@samples(ops._origins.default)
def _repeated_rows(s: Scene) -> Calls:
    yield {"coords": s.cells()}


@samples(ops._coarsen.default)
def _coarsen(s: Scene) -> Calls:
    yield {"coords": s.cells(), "stride": [2, 3]}


@samples(ops._expand.default)
def _expand(s: Scene) -> Calls:
    seeds = {"coords": s.coords(), "offsets": [0, 0, 1, -1]}
    yield {**seeds, "grid": [2, 1], "extent": [2, 3, 3], "with_table": True}
    yield {**seeds, "grid": [1], "extent": None, "with_table": False}


@samples(ops._search_plan.default)
def _search_plan(s: Scene) -> Calls:
    yield {"coords": s.coords()}


@samples(ops._search_neighbors.default)
def _search_neighbors(s: Scene) -> Calls:
    coords = s.coords()
    for plan in (ops._search_plan(coords), None):
        yield {"coords": coords, "plan": plan, "queries": s.cells(), "offsets": [0, 0, 1, -1]}


@samples(ops._reverse_neighbors.default)
def _reverse_neighbors(s: Scene) -> Calls:
    yield {"neighbors": s.tables()[0], "rows": s.rows}


@samples(ops._require.default)
def _require(s: Scene) -> Calls:
    yield {"values": s.cells(), "holds": s.coords() >= 0, "message": "coordinates must be positive"}
