"""Pooling against dense torch, as an adjoint, and on inputs that tripped other libraries."""

import copy
import math
import pickle

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import voxops
import voxops.minkowski as ME
from voxops._testing import Trial
from voxops._testing.families.coordinates import GEOMETRIES, region_of, some_cells
from workloads import line, sparse


@given(
    dimension=st.integers(1, 3),
    size=st.integers(1, 4),
    stride=st.integers(1, 3),
    dilation=st.integers(1, 2),
    reduce=st.sampled_from(["sum", "mean", "max"]),
    seed=st.integers(0, 999),
)
def test_matches_dense_pooling(dimension, size, stride, dilation, reduce, seed, device):
    torch.manual_seed(seed)
    present = torch.rand(2, 1, *[7] * dimension) < 0.4
    grid = torch.randn(2, 3, *[7] * dimension, dtype=torch.float64) * present
    x = voxops.to_sparse(grid, device=device)
    got = voxops.pool(x, voxops.KernelRegion.cube(size, dilation), stride, reduce)

    dilation = 1 if size == stride else dilation
    before = size // 2 * dilation if size % 2 and size != stride else 0

    def padded(tensor, value=0.0):
        return torch.nn.functional.pad(tensor, [before, 9] * dimension, value=value)

    def window_sums(tensor):
        ones = torch.ones(3, 1, *[size] * dimension, dtype=torch.float64)
        return getattr(torch, f"conv{dimension}d")(
            padded(tensor), ones, None, stride, 0, dilation, 3
        )

    want = window_sums(grid)
    if reduce == "mean":
        want /= window_sums(present.double().expand_as(grid)).clamp_min(1)
    elif reduce == "max":
        holes = padded(grid.masked_fill(~present, -math.inf), -math.inf)
        want = getattr(torch, f"max_pool{dimension}d")(holes, size, stride, 0, dilation)
    cells = got.C.cpu() // torch.tensor([1] + [stride] * dimension)
    torch.testing.assert_close(
        got.F.cpu(), want.movedim(1, -1)[cells.unbind(1)].nan_to_num(neginf=0)
    )


def random_tensor(name, seed, device, rows=150):
    trial, dimension = Trial(str(seed), device), len(GEOMETRIES[name].stride)
    coords = torch.tensor(some_cells(trial, dimension, rows), device=device)
    return voxops.SparseTensor(trial.put(trial.floats(len(coords), 2, dtype=torch.float64)), coords)


@given(name=st.sampled_from(list(GEOMETRIES)), seed=st.integers(0, 999))
def test_transposed_pooling_is_the_adjoint_of_the_sum(name, seed, device):
    kernel = region_of(GEOMETRIES[name]), GEOMETRIES[name].stride
    x = random_tensor(name, seed, device)
    down = voxops.pool(x, *kernel, "sum")
    y = down.with_features(torch.randn(down.shape, dtype=x.dtype).to(device))
    up = voxops.pool_transpose(y, *kernel)
    assert up.coordinate_map_key == x.coordinate_map_key
    torch.testing.assert_close((down.F * y.F).sum().cpu(), (x.F * up.F).sum().cpu())


@pytest.mark.parametrize("name", ["k2s2", "k3s2_1d", "cross", "custom"])
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_gradcheck(name, reduce, device):
    kernel = region_of(GEOMETRIES[name]), GEOMETRIES[name].stride
    x = random_tensor(name, 0, device, rows=14)

    def everything(features):
        down = voxops.pool(x.with_features(features), *kernel, reduce)
        up = voxops.pool_transpose(down, *kernel, reduce.replace("max", "sum"))
        return down.F, up.F, voxops.global_pool(x.with_features(features), reduce).F

    assert torch.autograd.gradcheck(everything, x.F.requires_grad_())


def pooling(kind, size, stride, **options):
    return getattr(ME, f"Minkowski{kind}")(size, stride, dimension=1, **options)


@pytest.mark.parametrize(
    ("layer", "given", "want"),
    [
        (pooling("SumPooling", 2, 2), {-3: 1, -1: 2, 0: 4}, {-4: 1, -2: 2, 0: 4}),
        (pooling("SumPooling", 2, 2), {16777219: 1}, {16777218: 1}),
        (pooling("AvgPooling", 2, 2), {0: 6}, {0: 6}),
        (pooling("SumPooling", 3, 3), {2: 1}, {0: 1}),
        (pooling("SumPooling", 1, 2), {0: 1, 1: 2, 3: 4}, {0: 1, 2: 0}),
        (pooling("MaxPooling", 2, 3), {2: 5}, {0: 0}),
        (pooling("MaxPooling", 3, 1), {2: -math.inf}, {2: -math.inf}),
    ],
    ids=["below_zero", "past_float32", "divisor", "cell_rule", "size_one", "empty", "minus_inf"],
)
def test_small_cases(layer, given, want, device):
    assert line(layer(sparse(given, device))) == want


def test_unaligned_coordinates_all_reach_their_cell(device):
    x = sparse({0: 1, 1: 2, 3: 4, 4: 8}, device, tensor_stride=2)
    assert line(voxops.pool(x, 2, 2, "sum")) == {0: 7, 4: 8}


@pytest.mark.parametrize("size", [2, 3])
def test_unpooling_returns_to_the_tensors_own_rows(size, device):
    first = sparse({5: 1, 0: 2, 1: 3}, device)
    manager = first.coordinate_manager
    second = sparse({9: 1, 20: 2}, device, coordinate_manager=manager)
    key, rows = manager.prune(first.coordinate_map_key, torch.tensor([1, 0, 1], device=device) > 0)
    pruned = voxops.SparseTensor(first.F[rows], None, 1, key, manager)
    for x in (first, second, pruned):
        for stride in (1, 2):
            up = voxops.pool_transpose(voxops.pool(x, size, stride), size, stride)
            assert up.coordinate_map_key == x.coordinate_map_key


def test_unpooling_a_pruned_coarse_map_leaves_zeros(device):
    coarse = voxops.pool(sparse({0: 1, 1: 3, 5: 7}, device), 2, 2)
    manager, mask = coarse.coordinate_manager, torch.tensor([False, True], device=device)
    key, rows = manager.prune(coarse.coordinate_map_key, mask)
    up = voxops.pool_transpose(voxops.SparseTensor(coarse.F[rows], None, 1, key, manager), 2, 2)
    assert list(line(up).items()) == [(0, 0), (1, 0), (5, 7)]


def test_unpooling_falls_back_on_the_name_and_then_generates(device):
    coarse = sparse({3: 5}, device, tensor_stride=3)
    generated = pooling("PoolingTranspose", 3, 3)(coarse)
    assert line(generated) == {3: 5, 4: 5, 5: 5}
    assert generated.coordinate_map_key.get_key() == ([1], "")
    other = sparse(
        {3: 2, 9: 1}, device, tensor_stride=3, coordinate_manager=coarse.coordinate_manager
    )
    assert line(pooling("PoolingTranspose", 3, 3)(other)) == {3: 2, 4: 2, 5: 2}


def test_a_generator_overrides_the_layer_and_either_may_expand(device):
    coarse = voxops.pool(sparse({0: 1}, device), 2, 2)
    for own, its in ((True, False), (False, True)):
        generator = ME.KernelGenerator(
            stride=2,
            region_type=ME.RegionType.CUSTOM,
            region_offsets=torch.tensor([[3], [-1]]),
            expand_coordinates=its,
            dimension=1,
        )
        layer = pooling(
            "PoolingTranspose", 5, 1, kernel_generator=generator, expand_coordinates=own
        )
        assert (generator.kernel_volume, line(layer(coarse))) == (2, {3: 1, -1: 1})


def test_a_layer_refuses_another_dimension():
    with pytest.raises(AssertionError, match="dimension is 1"):
        pooling("SumPooling", 2, 2)(voxops.to_sparse(torch.ones(1, 1, 2, 2)))


def test_a_raw_target_is_labelled(device):
    x, target = sparse({0: 1, 1: 2, 4: 4}, device), torch.tensor([[0, 0], [0, 8]], device=device)
    native, theirs = (
        voxops.pool(x, 2, 2, "sum", target=target),
        pooling("SumPooling", 2, 2)(x, target),
    )
    assert line(native) == line(theirs) == {0: 3, 8: 0}
    assert (native.tensor_stride, theirs.tensor_stride) == ([2], [1])


@pytest.mark.parametrize("mode", [m for m in ME.PoolingMode if "GLOBAL" in m.name], ids=str)
def test_every_global_mode_keeps_samples_apart(mode, device):
    coords = torch.tensor([[5, 0], [0, 0], [2, 0], [5, 1]], device=device)
    x = ME.SparseTensor(torch.tensor([[1.0], [2], [3], [7]], device=device), coords)
    got = ME.MinkowskiGlobalPooling(mode)(x)
    assert got.C.tolist() == [[0, 0], [2, 0], [5, 0]]
    assert got.F[:, 0].tolist() == [2, 3, {"SUM": 8, "AVG": 4, "MAX": 7}[mode.name[7:10]]]


def test_global_max_of_one_sample_routes_each_channel(device):
    features = torch.tensor([[1.0, 9], [5, 2], [0, 0]], device=device, requires_grad=True)
    x = ME.SparseTensor(features, torch.tensor([[0, 0], [0, 1], [0, 2]], device=device))
    ME.MinkowskiGlobalMaxPooling()(x).F.backward(torch.tensor([[1.0, 10]], device=device))
    assert features.grad.tolist() == [[0, 10], [1, 0], [0, 0]]


def test_seventy_thousand_samples(device):
    samples = torch.randperm(70_000)[:, None].to(device)
    got = voxops.global_pool(voxops.SparseTensor(samples.float(), samples.repeat(1, 2)), "sum")
    assert torch.equal(got.F[:, 0].cpu(), torch.arange(70_000.0))


@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_keeps_the_features_dtype(low, device):
    x = sparse({0: 1, 1: 3}, device).to(low)
    with torch.autocast(device, low):
        for size in (2, 3):
            assert voxops.pool_transpose(voxops.pool(x, size, 2), size, 2).dtype == low
        assert voxops.global_pool(x.to(torch.float32)).dtype == torch.float32


def test_maps_built_in_inference_mode_serve_training(device):
    with torch.inference_mode():
        x = sparse({0: 1, 1: 3}, device)
        voxops.pool_transpose(voxops.pool(voxops.pool(x, 2, 2), 3), 2, 2)
    features = torch.ones(2, 1, device=device, requires_grad=True)
    voxops.pool(voxops.pool(x.with_features(features), 2, 2), 3).F.sum().backward()
    assert features.grad.tolist() == [[0.5], [0.5]]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_modules_are_copied(duplicate):
    net = torch.nn.Sequential(
        voxops.nn.Pooling(voxops.KernelRegion.cross(3), 2, "max"),
        pooling("AvgPooling", 2, 2),
        pooling("PoolingTranspose", 2, 2),
        voxops.nn.PoolingTranspose(2, 2),
        voxops.nn.GlobalPooling("sum"),
        ME.MinkowskiGlobalMaxPooling(),
    )
    x = sparse({0: 1, 1: 3, 2: 5})
    assert line(net(x)) == line(duplicate(net)(x)) == {0: 12}


@pytest.mark.parametrize(
    ("message", "call"),
    [
        ("another coordinate manager", lambda x, other: voxops.pool(x, 3, target=other)),
        ("another coordinate", lambda x, other: voxops.pool(x, 3, target=other.coordinate_key)),
        ("has no map", lambda x, _: voxops.pool(x, 3, target=ME.CoordinateMapKey([9], "none"))),
        ("not set", lambda x, _: voxops.pool(x, 3, target=ME.CoordinateMapKey(2))),
        ("a row for each", lambda x, _: x.with_features(x.F[:1])),
        ("as many rows", lambda x, _: voxops.pool(x._sibling(x.F[:1]), 3)),
        ("must divide", lambda x, _: voxops.pool_transpose(x, 2, 2)),
        ("kernel_size must give at most", lambda x, _: voxops.pool(x, 2**30)),
        ("kernel_size must fit", lambda x, _: voxops.pool(x, 10**30)),
        ("kernel_size must hold", lambda x, _: voxops.pool(x, 0)),
        ("kernel_size must hold 1 or 1", lambda x, _: voxops.pool(x, [3, 3])),
        ("kernel_size must be an int", lambda x, _: voxops.pool(x, 2.5)),
        ("must be odd", lambda x, _: voxops.KernelRegion.cross(2)),
        ("1 columns", lambda x, _: voxops.pool(x, voxops.KernelRegion.custom([[0, 0]]))),
        ("stride must hold", lambda x, _: voxops.pool(x, 3, -1)),
        ("tensor stride", lambda x, _: voxops.pool(voxops.pool(x, 3, 2**20), 3, 2**20)),
        ("overflow", lambda x, _: voxops.pool(x, voxops.KernelRegion.cube(5, 2**30))),
        ("overflow", lambda x, _: voxops.pool_transpose(x, 3, expand_coordinates=True)),
        ("reduce must be", lambda x, _: voxops.pool(x, 3, 1, "min")),
        ("reduce must be", lambda x, _: voxops.pool_transpose(x, 3, 1, "max")),
        ("features must be float16", lambda x, _: voxops.pool(x.to(torch.int32), 3)),
        ("origin map", lambda x, _: voxops.pool(voxops.global_pool(x), 3)),
        ("must be a SparseTensor", lambda x, _: voxops.pool(x.F, 3)),
    ],
)
def test_an_error_leaves_the_manager_usable(message, call, device):
    x = sparse({2**31 - 1: 1, 0: 2}, device)
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(x, sparse({0: 1}, device))
    assert line(voxops.pool(x, 3, 2, "sum")) == {2**31 - 2: 1, 0: 2}


@pytest.mark.filterwarnings("ignore:.*Profiler clears")
@pytest.mark.parametrize("reduce", ["sum", "mean", "max"])
def test_on_a_cached_map_one_kernel_runs_and_nothing_waits(reduce, cuda):
    coords = torch.randint(30, (50_000, 4), device=cuda)
    x = voxops.SparseTensor(torch.randn(50_000, 16, device=cuda), coords)
    coarse = voxops.pool(x, 2, 2)
    calls = [lambda size=size: voxops.pool(x, size, 2, reduce) for size in (2, 3)]
    calls += [lambda size=size: voxops.pool_transpose(coarse, size, 2) for size in (2, 3)]
    for call in [*calls, lambda: voxops.global_pool(x, reduce)]:
        want, graph = call().F, torch.cuda.CUDAGraph()
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as trace:
            call()
            torch.cuda.synchronize()
        assert sum(event.device_type.name == "CUDA" for event in trace.events()) == 1
        with torch.cuda.graph(graph):  # A capture fails on any wait.
            got = call().F
        graph.replay()
        assert torch.equal(got, want)
