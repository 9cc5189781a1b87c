"""What is cached is safe from callers' edits, and on any stream, thread or forked child."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import voxops
import voxops.minkowski as ME
from workloads import assert_same_bits, line, run_python, sparse


def window_sums(x):
    return voxops.pool(x, 3, reduce="sum").F[:, 0].tolist()


def test_an_edit_of_c_reaches_that_c_only(device):
    x = sparse({0: 1, 2: 2, 3: 4}, device)
    y = 1 * x
    edited = y.C
    edited[:, 1:] //= 2
    assert y.C is edited and y.C[:, 1].tolist() == [0, 1, 1]
    assert window_sums(y) == [1, 6, 6]
    assert line(x) == line(1 * y) == {0: 1, 2: 2, 3: 4}
    assert y.dense()[0].flatten().tolist() == [1, 0, 2, 4]


def test_a_field_shares_nothing_with_its_caller(device):
    points = torch.tensor([[0, 0.5], [0, 2.5]], device=device)
    field = ME.TensorField(torch.ones(2, 1, device=device), points)
    by_key = ME.TensorField(field.F, coordinate_field_map_key=points)
    for edited in (points, field.C, field.sparse().slice(field).C):
        edited[:, 1:] = 0
    assert line(field.sparse()) == line(by_key.sparse()) == {0: 1, 2: 1}


def test_whatever_the_manager_returns_may_be_edited(device):
    x = sparse({0: 1, 2: 2, 3: 4}, device)
    manager, key = x.coordinate_manager, x.coordinate_map_key
    coarse = manager.stride(key, 2)
    united = manager.union([key, coarse])

    def returned():
        samples, rows = manager.origin_map(key)
        return [
            manager.get_coordinates(key),
            manager.neighbors(key, key, 3),
            manager.neighbors(key, coarse, 2, reverse=True),
            *manager.union([key, coarse])[1],
            *manager.kernel_map(key, coarse, 2, 2).values(),
            *manager.stride_map(key, coarse),
            voxops.pool_transpose(voxops.pool(x, 2, 2), 2, 2, return_counts=True)[1],
            *x.decomposition_permutations,
            samples,
            *rows,
        ]

    want = [tensor.clone() for tensor in returned()]
    for tensor in [*returned(), *united[1], x.unique_index, x.inverse_mapping]:
        tensor.fill_(7)
    assert_same_bits(returned(), want)
    assert window_sums(x) == [1, 6, 6]


def scene(device, rows=20_000, seed=0):
    generator = torch.Generator().manual_seed(seed)
    coords = torch.randint(30, (rows, 4), generator=generator) // torch.tensor([15, 1, 1, 1])
    features = torch.randint(-2, 3, (rows, 8), generator=generator).float()
    return voxops.SparseTensor(features.to(device), coords.int().to(device))


def network(x):
    weight = torch.arange(27 * 64, device=x.device).remainder(3).sub(1).view(27, 8, 8).float()
    y = voxops.convolve(x, weight, 3)
    coarse = voxops.convolve(y, weight, 3, 2)
    fine = voxops.pool_transpose(coarse, 2, 2)
    return [y.F, fine.F, voxops.broadcast(fine, voxops.global_pool(fine, "max")).F, x.C]


def test_threads_that_race_to_fill_the_cache(device):
    want = network(scene(device))
    with ThreadPoolExecutor(4) as pool:
        for _ in range(5):
            x = scene(device)
            assert_same_bits(list(pool.map(network, [x] * 4)), [want] * 4)
            assert repr(x.coordinate_manager).count("rows") == 3


def test_a_fork_while_another_thread_is_inside_the_manager():
    code = """
import itertools, os, signal, threading, torch, voxops
x = voxops.SparseTensor(torch.ones(20_000, 1), torch.randint(30, (20_000, 4)))
# A child would hang in torch's random generator, if the thread held that one's lock at the fork.
masks = itertools.cycle(torch.rand(8, len(x)) < 0.9)
def work():
    kept = voxops.prune(x, next(masks))
    return len(voxops.pool(kept, 3, 2)) > 0
def keep_working():
    while running:
        work()
work()  # Torch sets an operator up in its first call, under a lock that a child could inherit.
running, thread = True, threading.Thread(target=keep_working)
thread.start()
for _ in range(40):
    if os.fork() == 0:
        signal.alarm(60)
        os._exit(0 if work() else 1)
    print(os.wait()[1], flush=True)
running = False
"""
    assert run_python(code, OMP_NUM_THREADS="1").split() == ["0"] * 40


def without_waits(x):
    """Everything here is computed on the stream, with no wait that would hide a missing order."""
    weight = torch.ones(27, 8, 8, device=x.device)
    y = voxops.convolve(x, weight, 3)
    return [y.F, voxops.pool(x, 5, reduce="sum").F, x.C]


def test_a_second_stream_waits_for_the_tables(cuda):
    want, x = without_waits(scene(cuda)), scene(cuda)
    streams, results = [torch.cuda.Stream() for _ in range(2)], []
    torch.cuda.synchronize()
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000 if stream is streams[0] else 0)
            results.append(without_waits(x))
    torch.cuda.synchronize()
    assert_same_bits(results, [want, want])


def test_cached_tensors_are_not_freed_under_another_stream(cuda):
    want, x, stream = without_waits(scene(cuda))[:2], scene(cuda), torch.cuda.Stream()
    without_waits(x)
    features = x.F
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(200_000_000)
        got = without_waits(x)[:2]
    del x
    reusers = [torch.full((n,), -1, device=cuda) for n in (2**12, 2**16, 2**18, 2**20) * 8]
    torch.cuda.synchronize()
    del features, reusers
    assert_same_bits(got, want)


def test_a_graph_captured_before_the_tables_exist(cuda):
    want, x, graph = without_waits(scene(cuda)), scene(cuda), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = without_waits(x)
    assert_same_bits(without_waits(x), want)
    graph.replay()
    assert_same_bits(replayed, want)


def weight_gradient(x):
    """The pairs for it are listed in the backward pass, and then cached."""
    weight = torch.ones(27, 8, 8, device=x.device, requires_grad=True)
    return torch.autograd.grad(voxops.convolve(x, weight, 3).F, weight, x.F)


def scene_before_its_first_backward_pass(device):
    x = scene(device)
    voxops.convolve(x, torch.ones(27, 8, 8, device=device, requires_grad=True), 3)
    torch.cuda.synchronize()
    return x


def test_a_second_stream_waits_for_the_pairs(cuda):
    x = scene_before_its_first_backward_pass(cuda)
    streams, results = [torch.cuda.Stream() for _ in range(2)], []
    for stream in streams:
        with torch.cuda.stream(stream):
            torch.cuda._sleep(200_000_000 if stream is streams[0] else 0)
            results.append(weight_gradient(x))
    torch.cuda.synchronize()
    assert_same_bits(results, [weight_gradient(scene(cuda))] * 2)


def test_a_graph_captured_before_the_pairs_exist(cuda):
    x, graph = scene_before_its_first_backward_pass(cuda), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        replayed = weight_gradient(x)
    eager = weight_gradient(x)
    graph.replay()
    assert_same_bits([eager, replayed], [weight_gradient(scene(cuda))] * 2)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_refused_capture_leaves_the_manager_right(cuda):
    want, x = network(scene(cuda)), scene(cuda)
    with (
        pytest.raises(RuntimeError, match="cannot capture"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        network(x)
    assert_same_bits(network(x), want)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_a_batch_is_voxelized_in_a_graph(dtype, cuda):
    clouds = [torch.rand(rows, 3, dtype=dtype, device=cuda) for rows in (300, 0, 50)]
    grid, graph = (0.1, (0, 0, 0, 1, 1, 1)), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        cells = voxops.dynamic_voxelize(clouds, *grid)
    clouds[2].mul_(0.5)
    graph.replay()
    assert_same_bits(cells, voxops.dynamic_voxelize(clouds, *grid))


def test_a_default_device_changes_nothing(accelerator):
    def results():
        x = sparse({-2: 1, 2: 3}, accelerator, tensor_stride=2)
        field = ME.TensorField(x.F, x.C)
        return [
            *x.dense(min_coordinate=-2),
            field.sparse(2).F,
            field.sparse(quantization_mode=voxops.QuantizationMode.NO_QUANTIZATION).F,
            voxops.KernelRegion.cube(2).offsets(1),
            *(x.sparse()[1:] if accelerator == "cuda" else []),
        ]

    want = results()
    with torch.device(accelerator):
        torch.testing.assert_close(results(), want)


def test_features_stay_on_their_device_under_another_default():
    field = ME.TensorField(torch.tensor([[1.0], [3]], requires_grad=True), torch.zeros(2, 2))
    with torch.device("meta"):
        means = field.sparse().slice(field).F
    assert means.tolist() == [[2], [2]]
