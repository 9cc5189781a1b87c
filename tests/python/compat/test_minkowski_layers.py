"""MinkowskiEngine's other layers and helpers, and the right answers to its defects in them."""

from collections import deque

import numpy as np
import pytest
import torch
from torch import nn

import voxops
import voxops.minkowski as ME
from voxops.minkowski.modules.resnet_block import BasicBlock, Bottleneck
from voxops.minkowski.modules.senet_block import SEBasicBlock, SEBottleneck
from workloads import assert_same_bits, line, sparse

ACTIVATIONS = [
    kind for kind in ME.MinkowskiNonlinearityBase.__subclasses__() if kind.__name__ in ME.__all__
]


def field(device, channels=4):
    points = torch.cat([torch.randint(0, 2, (60, 1)) * 2, 3 * torch.randn(60, 2)], 1)
    return ME.TensorField(torch.randn(60, channels).to(device), points.to(device))


@pytest.mark.parametrize("kind", [*ACTIVATIONS, ME.MinkowskiReLU], ids=lambda kind: kind.__name__)
def test_activations_are_torchs(kind):
    arguments = {"Threshold": (0.1, 2), "Softmin": (1,), "Softmax": (1,), "LogSoftmax": (1,)}
    name = kind.__name__.removeprefix("Minkowski")
    ours, theirs = (k(*arguments.get(name, ())).eval() for k in (kind, getattr(nn, name)))
    for x in (field("cpu"), field("cpu").sparse()):
        y = ours(x)
        assert_same_bits((y.F, y.C), (theirs(x.F), x.C))
        assert type(y) is type(x)


def test_functional_forms(device):
    x, labels = field(device).sparse(), torch.zeros(1, dtype=torch.long, device=device)
    assert_same_bits(ME.MinkowskiFunctional.leaky_relu(x, 0.5).F, torch.maximum(x.F, x.F / 2))
    loss = ME.MinkowskiFunctional.cross_entropy(x, labels.expand(len(x)))
    torch.testing.assert_close(loss, -x.F.log_softmax(1)[:, 0].mean())
    with pytest.raises(TypeError, match="SparseTensor or a TensorField"):
        ME.MinkowskiFunctional.relu(x.F)


def test_state_dicts():
    def layout(module):
        return {name: tuple(value.shape) for name, value in module.state_dict().items()}

    vectors = {f"bn.{name}": (3,) for name in ("weight", "bias", "running_mean", "running_var")}
    for norm in (ME.MinkowskiBatchNorm, ME.MinkowskiSyncBatchNorm):
        assert layout(norm(3)) == vectors | {"bn.num_batches_tracked": ()}
    for norm in (ME.MinkowskiInstanceNorm, ME.MinkowskiStableInstanceNorm):
        assert layout(norm(3)) == {"weight": (1, 3), "bias": (1, 3)}
    assert layout(ME.MinkowskiLinear(2, 3)) == {"linear.weight": (3, 2), "linear.bias": (3,)}
    assert layout(ME.MinkowskiPReLU()) == {"module.weight": (1,)}
    assert layout(ME.MinkowskiDepthwiseConvolution(3, 7, dimension=2)) == {"kernel": (49, 3)}
    assert layout(Bottleneck(8, 2, dimension=2))["conv3.kernel"] == (2, 8)


def test_fields_have_arithmetic_and_go_through_layers(device):
    x = field(device)
    assert_same_bits(((x + x) * x - x.F).F, (x.F + x.F) * x.F - x.F)
    assert_same_bits([ME.cat(x, x).F, ME.cat(deque([x, x])).F], [x.F.repeat(1, 2)] * 2)
    layers = nn.Sequential(ME.MinkowskiLinear(4, 3), ME.MinkowskiBatchNorm(3), ME.MinkowskiReLU())
    y = layers.to(device)(x)
    assert (type(y), y.shape, y.tensor_stride) == (ME.TensorField, (60, 3), [1, 1])
    with pytest.raises(AssertionError, match="must share"):
        x + field(device)


@pytest.mark.parametrize(
    ("name", "reduce"), [("Avg", torch.mean), ("Max", torch.amax), ("Sum", torch.sum)]
)
def test_global_pooling_of_a_field_and_of_its_voxels(name, reduce, device):
    points = field(device)
    for x in (points, points.sparse()):
        y = getattr(ME, f"MinkowskiGlobal{name}Pooling")()(x)
        assert y.C.tolist() == [[0, 0, 0], [2, 0, 0]]
        torch.testing.assert_close(y.F, torch.stack([reduce(x.features_at(b), 0) for b in (0, 2)]))


def test_broadcast_layers_keep_samples_apart(device):
    coords = torch.tensor([[5, 0], [0, 0], [2, 0], [5, 1]], device=device)
    x = ME.SparseTensor(torch.tensor([[1.0], [2], [3], [4]], device=device), coords)
    sums = ME.MinkowskiGlobalSumPooling()(x)
    assert ME.MinkowskiBroadcast()(x, sums).F.tolist() == [[5], [2], [3], [5]]
    assert ME.MinkowskiBroadcastAddition()(x, sums).F.tolist() == [[6], [4], [6], [9]]
    assert ME.MinkowskiBroadcastMultiplication()(x, sums).F.tolist() == [[5], [4], [9], [20]]
    assert ME.MinkowskiBroadcastConcatenation()(x, sums).F[0].tolist() == [1, 5]
    fewer = ME.MinkowskiGlobalSumPooling()(ME.MinkowskiPruning()(x, coords[:, 0] > 0))
    with pytest.raises(RuntimeError, match="a row for every sample"):
        voxops.broadcast(x, fewer)
    with pytest.raises(RuntimeError, match="origin map"):
        voxops.broadcast(x, x)
    with pytest.raises(ValueError, match="input_glob must have 1"):
        ME.MinkowskiBroadcastAddition()(x, ME.cat(sums, sums))


def test_union_and_pruning_with_gradients(device):
    a = sparse({0: 2, 1: 3}, device, requires_grad=True)
    b = sparse({1: 1, 2: 4}, device, coordinate_manager=a.coordinate_manager)
    total = ME.MinkowskiUnion()(a, b, b)
    assert line(total) == {0: 2, 1: 5, 2: 8}
    kept = ME.MinkowskiPruning()(total, total.F[:, 0] > 2)
    assert torch.autograd.grad(kept.F.square().sum(), a.F)[0].tolist() == [[0], [10]]
    with pytest.raises(ValueError, match="share a coordinate_manager"):
        voxops.union(a, sparse({0: 1}, device))


def test_interpolation_reports_its_corners(device):
    x, points = sparse({0: 4, 1: 8}, device), torch.tensor([[0, 0.25], [0, 1.5]], device=device)
    out, (rows, queries), weights = ME.MinkowskiInterpolation(True, True)(x, points)
    assert out.tolist() == [[5], [4]]
    assert (rows.tolist(), queries.tolist(), weights.tolist()) == (
        [0, 1, 1],
        [0, 0, 1],
        [0.75, 0.25, 0.5],
    )
    assert rows.dtype == queries.dtype == torch.int32


def test_gradcheck(device):
    points = field(device, 2).double()
    norm = ME.MinkowskiInstanceNorm(2).double().to(device)

    def network(features):
        return norm(points.with_features(features).splat()).interpolate(points).F

    assert torch.autograd.gradcheck(network, points.F.requires_grad_(), fast_mode=True)


def test_batch_norm_is_torchs_in_every_mode(device):
    if device == "sim":
        pytest.skip("there, torch's own batch norm loses the updates of its running statistics")
    x = torch.randn(40, 3, device=device, requires_grad=True)
    for options in ({}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}):
        results = []
        for kind in (voxops.nn.BatchNorm1d, nn.BatchNorm1d):
            layer = kind(3, **options).to(device)
            (slope,) = torch.autograd.grad(layer(x).pow(3).sum(), x, create_graph=True)
            results.append(
                [
                    slope,
                    *torch.autograd.grad(slope.square().sum(), x),
                    layer(x[:0]),
                    layer.eval()(x),
                    *layer.buffers(),
                ]
            )
        torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    with pytest.raises(ValueError, match="more than 1 value"):
        voxops.nn.BatchNorm1d(3).to(device)(x[:1])


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this torch has no jit.trace")
@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_traced_batch_norm_is_no_constant(device):
    layer, x = voxops.nn.BatchNorm1d(3).to(device).eval(), torch.randn(5, 3, device=device)
    with torch.no_grad():
        torch.testing.assert_close(torch.jit.trace(layer, x)(x + 1), layer(x + 1))


def test_batch_norm_is_accurate_far_from_zero(cuda):
    x = 3000 + torch.randn(300_000, 8, device=cuda)
    x[0] = -50
    want = nn.functional.batch_norm(x.double(), None, None, training=True)
    got = voxops.nn.BatchNorm1d(8).to(cuda)(x)
    torch.testing.assert_close(got.double(), want, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("kind", [BasicBlock, Bottleneck, SEBasicBlock, SEBottleneck])
def test_residual_blocks_add_their_input(kind, device):
    x = field(device, 16).sparse()
    block = kind(16, 16 // kind.expansion, **{"D" if "SE" in kind.__name__ else "dimension": 2})
    assert (x.F.relu() != block.to(device)(x).F).any()
    nn.init.zeros_(getattr(block, "norm3", block.norm2).bn.weight)
    assert_same_bits(block(x).F, x.F.relu())


def test_dense_conversion_layers(device):
    grid = torch.tensor([[[0.0, 0, 7, 0]]], device=device)
    assert line(ME.MinkowskiToSparseTensor()(grid)) == {2: 7}
    assert len(ME.MinkowskiToSparseTensor(remove_zeros=False)(grid)) == 4
    there_and_back = nn.Sequential(
        ME.MinkowskiToSparseTensor(), ME.MinkowskiToDenseTensor(grid.shape)
    )
    assert_same_bits(there_and_back(grid), grid)
    points = field(device)
    assert_same_bits(
        ME.MinkowskiToFeature()(ME.MinkowskiToSparseTensor()(points)), points.sparse().F
    )


def test_stacks(device):
    x, layers = sparse({0: -2}, device), (nn.Identity(), ME.MinkowskiReLU())
    kinds = ME.MinkowskiStackCat, ME.MinkowskiStackSum, ME.MinkowskiStackMean, ME.MinkowskiStackVar
    assert [kind(*layers)(x).F[0].tolist() for kind in kinds] == [[-2, 0], [-2], [-1], [1]]


def test_spmm(device):
    rows, cols = torch.tensor([[2, 0, 2], [1, 1, 0]], dtype=torch.int32, device=device)
    vals, mat = torch.tensor([1.0, 2, 3], device=device), torch.tensor([[1.0], [10]], device=device)
    assert ME.spmm(rows, cols, vals, (4, 2), mat).tolist() == [[20], [0], [13], [0]]
    with pytest.raises(ValueError, match="rows must hold an index below 2"):
        ME.spmm(rows, cols, vals, (2, 2), mat)


@pytest.mark.parametrize(
    ("shape", "mode", "fan"),
    [((8, 50, 200), "fan_in", 400), ((8, 50, 200), "fan_out", 1600), ((50, 800), "fan_in", 50)],
)
def test_kaiming_normal(shape, mode, fan):
    kernel = ME.utils.kaiming_normal_(
        nn.Parameter(torch.empty(shape)), mode=mode, nonlinearity="relu"
    )
    assert kernel.std().item() == pytest.approx((2 / fan) ** 0.5, rel=0.02)


def test_hashes():
    rows = np.array([[97, -1], [96, 4]])
    assert ME.utils.fnv_hash_vec(rows[:1, :1]).tolist() == [0xAF63BD4C8601B7BE]  # FNV-1 of "a".
    assert (
        ME.utils.fnv_hash_vec(rows.astype(float)).tolist() == ME.utils.fnv_hash_vec(rows).tolist()
    )
    assert ME.utils.ravel_hash_vec(rows).tolist() == [6, 5]


def test_options_are_accepted_and_features_may_be_bool(device):
    ME.set_gpu_allocator(ME.GPUMemoryAllocatorType.CUDA)
    coords = torch.tensor([[0, 1], [0, 1], [0, 2]], device=device)
    options = {"minkowski_algorithm": ME.MinkowskiAlgorithm.SPEED_OPTIMIZED}
    x = ME.SparseTensor(coords[:, 1:] > 1, coords, **options)
    assert line(ME.MinkowskiAvgPooling(4, 4, dimension=1)(x.float())) == {0: 0.5}


def test_a_norm_that_is_used_twice_is_synchronized_in_both_places():
    norm = voxops.nn.BatchNorm(2)
    first, second = voxops.nn.SyncBatchNorm.convert_sync_batchnorm(torch.nn.Sequential(norm, norm))
    assert type(first) is type(second) is voxops.nn.SyncBatchNorm
    assert first.bn.weight is second.bn.weight is norm.bn.weight
    assert first.bn.running_mean is second.bn.running_mean
