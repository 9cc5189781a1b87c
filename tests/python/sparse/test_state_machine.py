"""Any interleaving of operations on one manager, against a plain model of its maps."""

import pickle
from dataclasses import dataclass

import torch
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import voxops


@dataclass
class Model:
    """A tensor with one channel, as {(sample, x): feature} in row order."""

    rows: dict
    stride: int = 1
    finer: "Model | None" = None
    """What it was pooled from, as long as it has only been pruned or mixed in place since."""


CELLS = st.lists(st.tuples(st.integers(0, 2), st.integers(-9, 9)), max_size=12)
PICK = st.integers(0, 1000)
has_tensors = precondition(lambda self: self.live)


def window(model, cell):
    return sum(model.rows.get((cell[0], cell[1] + step * model.stride), 0) for step in (-1, 0, 1))


class Maps(RuleBasedStateMachine):
    def __init__(self, device):
        super().__init__()
        self.device, self.manager = device, voxops.CoordinateManager(1)
        self.live = []

    def pick(self, number):
        return self.live[number % len(self.live)]

    def add(self, tensor, model):
        """Features stay small whole numbers, whose sums are exact."""
        model.rows = {cell: value % 7 for cell, value in model.rows.items()}
        self.live.append((tensor.with_features(tensor.F.remainder(7)), model))

    def coords(self, cells):
        return torch.tensor(cells, dtype=torch.int32).view(-1, 2).to(self.device)

    @rule(cells=CELLS)
    def insert(self, cells):
        coords, rows = self.coords(cells), {cell: 1 + cells.index(cell) for cell in cells}
        features = torch.arange(1.0, 1 + len(cells))[:, None].to(self.device)
        self.add(
            voxops.SparseTensor(features, coords, coordinate_manager=self.manager), Model(rows)
        )
        coords.zero_()

    @has_tensors
    @rule(number=PICK)
    def convolve(self, number):
        x, model = self.pick(number)
        rows = {cell: window(model, cell) for cell in model.rows}
        self.add(
            voxops.convolve(x, x.F.new_ones(3, 1, 1), 3), Model(rows, model.stride, model.finer)
        )

    @has_tensors
    @rule(number=PICK, cells=CELLS)
    def pool_onto_a_target(self, number, cells):
        x, model = self.pick(number)
        cells = [(sample, position * model.stride) for sample, position in cells]
        rows = {cell: window(model, cell) for cell in cells}
        self.add(voxops.pool(x, 3, 1, "sum", target=self.coords(cells)), Model(rows, model.stride))

    @has_tensors
    @rule(number=PICK)
    def pool(self, number):
        x, model = self.pick(number)
        rows, stride = {}, 2 * model.stride
        for (sample, position), value in model.rows.items():
            parent = sample, position // stride * stride
            rows[parent] = rows.get(parent, 0) + value
        self.add(voxops.pool(x, 2, 2, "sum"), Model(rows, stride, model))

    @has_tensors
    @rule(number=PICK)
    def unpool(self, number):
        x, model = self.pick(number)
        if fine := model.finer:
            rows = {
                (s, p): model.rows.get((s, p // model.stride * model.stride), 0)
                for s, p in fine.rows
            }
            self.add(voxops.pool_transpose(x, 2, 2), Model(rows, fine.stride, fine.finer))

    @has_tensors
    @rule(number=PICK, least=st.integers(0, 6))
    def prune(self, number, least):
        x, model = self.pick(number)
        rows = {cell: value for cell, value in model.rows.items() if value >= least}
        self.add(voxops.prune(x, x.F[:, 0] >= least), Model(rows, model.stride, model.finer))

    @has_tensors
    @rule(first=PICK, second=PICK)
    def unite(self, first, second):
        (x, one), (y, other) = self.pick(first), self.pick(second)
        cells = sorted({**one.rows, **other.rows}, key=lambda cell: cell[0])
        rows = {cell: one.rows.get(cell, 0) + other.rows.get(cell, 0) for cell in cells}
        united = voxops.union(x, y)
        assert voxops.union(x, y).coordinate_map_key == united.coordinate_map_key
        self.add(united, Model(rows, min(one.stride, other.stride)))

    @has_tensors
    @rule(number=PICK)
    def broadcast_the_sums(self, number):
        x, model = self.pick(number)
        rows = {
            cell: sum(v for c, v in model.rows.items() if c[0] == cell[0]) for cell in model.rows
        }
        self.add(
            voxops.broadcast(x, voxops.global_pool(x, "sum")),
            Model(rows, model.stride, model.finer),
        )

    @has_tensors
    @rule(number=PICK)
    def edit_the_coordinates(self, number):
        x, _ = self.pick(number)
        x.C.fill_(-5)
        self.manager.get_coordinates(x.coordinate_map_key).fill_(-5)

    @has_tensors
    @rule(number=PICK)
    def drop(self, number):
        del self.live[number % len(self.live)]

    @rule()
    def save_and_load(self):
        self.manager, self.live = pickle.loads(pickle.dumps((self.manager, self.live)))

    @invariant()
    def every_tensor_equals_its_model(self):
        for x, model in self.live:
            cells = map(tuple, (1 * x).C.tolist())
            assert list(zip(cells, x.F[:, 0].tolist(), strict=True)) == list(model.rows.items())
            assert x.tensor_stride == [model.stride]

    def teardown(self):
        """With no tensor left, there remains what a name can reach and what that derives from."""
        self.live.clear()
        twin = pickle.loads(pickle.dumps(self.manager))
        grid_maps = [
            [k for k in m._native.living_keys() if k.tensor_stride != [0]]
            for m in (self.manager, twin)
        ]
        assert len(grid_maps[0]) == len(grid_maps[1])


def test_any_interleaving_matches_the_model(device):
    run_state_machine_as_test(
        lambda: Maps(device), settings=settings(max_examples=80, stateful_step_count=30)
    )
