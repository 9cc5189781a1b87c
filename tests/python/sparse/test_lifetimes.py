"""How long maps live, which share a key, and what a pickle holds."""

import copy
import gc
import pickle

import pytest
import torch

import voxops
import voxops.minkowski as ME
from workloads import bytes_in_use, line, sparse, through_torch_save


def maps_of(x):
    return repr(x.coordinate_manager).count("rows")


def second(device="cpu"):
    """A manager's second tensor, whose first lies elsewhere."""
    first = sparse({0: 1, 1: 1, 2: 1}, device)
    return sparse({40: 1, 41: 2, 42: 4}, device, coordinate_manager=first.coordinate_manager)


def pruned(x):
    return voxops.prune(x, torch.rand(len(x), device=x.device) < 0.9)


def shifted(x):
    return x.C + torch.randint(1, 50, (1,), dtype=torch.int32, device=x.device) * (
        torch.arange(1 + x.D, device=x.device) > 0
    )


def field_of(x):
    return voxops.TensorField(x.F, shifted(x), coordinate_manager=x.coordinate_manager)


def convolved(x, target=None):
    return voxops.convolve(x, x.F.new_ones(27, 2, 2), 3, target=target)


LOOPS = {
    "field.sparse": lambda x: convolved(field_of(x).sparse()),
    "union": lambda x: convolved(x + pruned(x)),
    "prune": lambda x: voxops.pool_transpose(voxops.pool(pruned(x), 2, 2), 2, 2),
    "target": lambda x: convolved(x, shifted(x)),
    "from a pruning": lambda x: convolved(pruned(x), x),
    "global_pool": lambda x: voxops.global_pool(field_of(x)),
    "splat": lambda x: field_of(x).splat(),
    "pooling's target": lambda x: ME.MinkowskiSumPooling(3, dimension=3)(x, shifted(x)),
}


def scene(device):
    coords = torch.randint(12, (500, 4), dtype=torch.int32, device=device)
    return voxops.SparseTensor(torch.ones(500, 2, device=device), coords)


def growth_over(steps, step, device):
    """With the garbage collector off, since reference counts alone must free a map."""
    gc.collect()
    gc.disable()
    try:
        for _ in range(100):
            step()
        before = bytes_in_use(device)
        for _ in range(steps):
            step()
        return bytes_in_use(device) - before
    finally:
        gc.enable()


FLAT = 2**17  # One leaked map of 500 rows in each of 1,000 steps would be 60 times as much.


@pytest.mark.parametrize("name", LOOPS)
def test_a_thousand_steps_beside_a_kept_tensor_hold_memory_flat(name, device):
    x = scene(device)
    LOOPS[name](x)
    size, maps = len(pickle.dumps(x.cpu())), maps_of(x)
    assert growth_over(1000, lambda: LOOPS[name](x), device) < FLAT
    assert maps_of(x) == maps
    assert len(pickle.dumps(x.cpu())) < size + 100


def test_a_loop_that_feeds_on_its_own_result_holds_no_chain(device):
    state = [scene(device)]

    def step():
        grown = voxops.pool_transpose(voxops.pool(state[0], 2, 2), 2, 2, expand_coordinates=True)
        state[0] = voxops.union(pruned(grown), pruned(grown))

    growth_over(200, step, device)
    assert maps_of(state[0]) < 8


def test_what_a_program_can_name_lives_as_long_as_its_manager():
    x = sparse({0: 1, 5: 2})
    manager = x.coordinate_manager
    names = [
        manager.insert_and_map(x.C + 1)[0].get_key(),
        manager.insert_and_map(x.C + 2, 1, "mine")[0].get_key(),
        manager.stride(x.coordinate_map_key, 2).get_key(),
        manager.stride(manager.prune(x.coordinate_map_key, x.F[:, 0] > 1)[0], 4, "kept").get_key(),
    ]
    del x
    for twin in (manager, pickle.loads(pickle.dumps(manager))):
        assert [twin.size(ME.CoordinateMapKey(*name)) for name in names] == [2, 2, 2, 1]


def test_any_other_map_lives_as_long_as_its_last_key():
    x = sparse({0: 1, 5: 2})
    manager = x.coordinate_manager
    key, _ = manager.prune(x.coordinate_map_key, x.F[:, 0] > 1)
    by_name = ME.CoordinateMapKey(*key.get_key())
    y = ME.SparseTensor(x.F[1:], None, 1, by_name, manager)
    del key
    assert line(y) == {5: 2}
    del y
    with pytest.raises(RuntimeError, match="has no map"):
        manager.size(by_name)


def test_equal_derivations_share_a_key(device):
    a = sparse({0: 2, 1: 3}, device)
    b = sparse({1: 1, 2: 4}, device, coordinate_manager=a.coordinate_manager)
    assert voxops.cat(a + b, a * b).F.tolist() == [[2, 0], [4, 3], [4, 0]]
    low, high = (voxops.prune(a, mask) for mask in (a.F[:, 0] < 3, a.F[:, 0] > 2))
    assert (line(low), line(high)) == ({0: 2}, {1: 3})
    assert voxops.cat(high, voxops.prune(2 * a, a.F[:, 0] > 2)).F.tolist() == [[3, 6]]
    sums, maxima = (voxops.pool(a, 3, 1, reduce, target=b.C) for reduce in ("sum", "max"))
    assert voxops.cat(sums, maxima).F.tolist() == [[5, 3], [3, 3]]


COARSER = {
    "expanded": lambda x: voxops.convolve(x, x.F.new_ones(2, 1, 1), 2, 2, expand_coordinates=True),
    "united": lambda x: voxops.union(
        y := voxops.pool(x, 2, 2, "sum"), voxops.prune(y, y.F[:, 0] < 0)
    ),
    "a target": lambda x: voxops.pool(x, 2, 2, "sum", target=x.C // 2 * 2),
    "pruned twice": lambda x: voxops.prune(
        y := voxops.prune(z := voxops.pool(x, 2, 2, "sum"), z.F[:, 0] > 0), y.F[:, 0] > 0
    ),
}


@pytest.mark.parametrize("name", COARSER)
def test_a_transposed_layer_returns_to_its_own_rows(name, device):
    coarse = COARSER[name](second(device))
    for twin in (coarse, through_torch_save(coarse), copy.deepcopy(coarse), coarse.cpu()):
        assert line(voxops.pool_transpose(twin, 2, 2)) == {40: 3, 41: 3, 42: 4}


def test_a_pickle_holds_only_what_its_tensors_need():
    x = scene("cpu")
    alone = len(pickle.dumps(x))
    others = [pruned(x) for _ in range(20)]
    assert len(pickle.dumps(x)) == alone
    assert maps_of(pickle.loads(pickle.dumps(others[7]))) == 2
    a, b = pickle.loads(pickle.dumps([others[3], 2 * others[3]]))
    assert torch.equal(voxops.cat(a, b).C, others[3].C)


def test_a_key_can_be_saved_apart_from_its_manager():
    x = second()
    manager, key = (
        through_torch_save(part) for part in (x.coordinate_manager, x.coordinate_map_key)
    )
    assert key == x.coordinate_map_key
    assert manager.get_coordinates(manager.stride(key, 2)).tolist() == [[0, 40], [0, 42]]
    assert line(ME.SparseTensor(x.F, None, 1, copy.deepcopy(key), x.coordinate_manager)) == line(x)


def test_an_unpickled_tensors_key_belongs_to_its_own_manager():
    one, other = (pickle.loads(pickle.dumps(sparse({row: 1}))) for row in (3, 7))
    with pytest.raises(RuntimeError, match="another coordinate manager"):
        other.coordinate_manager.get_coordinates(one.coordinate_map_key)
    with pytest.raises(RuntimeError, match="another coordinate manager"):
        ME.SparseTensor(one.F, None, 1, one.coordinate_map_key, other.coordinate_manager)
