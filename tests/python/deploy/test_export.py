"""Exported programs equal eager on scenes that they have not seen."""

import io

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import voxops
import voxops.minkowski as ME
from deployed import CHANNELS, NETWORKS, Network, chain, conv, on_sparse, scene, small_unet
from voxops import nn as vnn
from workloads import assert_same_bits, sparse

ROWS = 0, 1, 2, 57, 300


def saved_and_loaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    return torch.export.load(io.BytesIO(file.getvalue())).module()


def exported_by_torch(network, device):
    rows = {0: torch.export.Dim("rows", min=0)}
    return torch.export.export(network, scene(40, device), dynamic_shapes=(rows, rows))


@pytest.mark.parametrize("name", NETWORKS)
def test_each_layer_equals_eager_on_other_scenes(name, device):
    network = NETWORKS[name]().to(device).eval()
    program = saved_and_loaded(exported_by_torch(network, device))
    with torch.no_grad():
        for rows in ROWS:
            torch.testing.assert_close(program(*scene(rows, device)), network(*scene(rows, device)))


@pytest.mark.parametrize("name", ["strided and transposed", "pooling", "norms", "fields"])
def test_a_program_for_inference_still_has_gradients(name, device):
    network = NETWORKS[name]().to(device).eval()
    program = voxops.export(network, [scene(40, device)])
    assert "pairs" not in program.graph_module.code
    features, coords = scene(90, device)
    inputs = features.requires_grad_(), *network.parameters()
    outputs = [run(features, coords)[0] for run in (program.module(), network)]
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), inputs) for y in outputs))


def test_a_program_for_training_updates_the_statistics(device):
    network, twin = small_unet().to(device), small_unet().to(device)
    twin.load_state_dict(network.state_dict())
    program = voxops.export(network, [scene(40, device)]).module()
    for rows in (57, 0, 300):
        for run in (program, twin):
            run(*scene(rows, device))[0].square().sum().backward()
    assert_same_bits(network.state_dict(), twin.state_dict())
    assert_same_bits(*([p.grad for p in model.parameters()] for model in (network, twin)))
    with pytest.raises(ValueError, match="more than 1"):
        program(*scene(1, device))


@pytest.mark.parametrize("training", [False, True])
def test_torchs_own_batch_norm(training, device):
    network = chain(conv(2, 2), vnn.Pointwise(nn.BatchNorm1d(CHANNELS))).to(device).train(training)
    program = saved_and_loaded(voxops.export(network, [scene(0, device), scene(40, device)]))
    for rows in ROWS[3:] if training else ROWS:
        torch.testing.assert_close(program(*scene(rows, device)), network(*scene(rows, device)))


def test_a_grid_of_any_size(device):
    network = on_sparse(lambda m, x: x.dense()[0])
    program = saved_and_loaded(voxops.export(network, [scene(40, device)]))
    for rows in ROWS[1:]:
        assert_same_bits(program(*scene(rows, device)), network(*scene(rows, device)))
    with pytest.raises(RuntimeError, match="an empty tensor needs a shape"):
        program(*scene(0, device))


def test_from_a_grid(device):
    class FromGrid(nn.Module):
        def forward(self, grid):
            return [(x.F, x.C) for x in (voxops.to_sparse(grid), voxops.to_sparse_all(grid))]

    grids = [torch.randn(n, 2, n + 3, 4, device=device).relu() for n in (2, 3, 5, 1)]
    program = voxops.export(FromGrid(), [(grid,) for grid in grids[:2]]).module()
    for grid in grids:
        assert_same_bits(program(grid), FromGrid()(grid))


def test_a_program_checks_its_values(device):
    features, coords = scene(40, device)
    program = voxops.export(NETWORKS["dense"]().to(device), [(features, coords)]).module()
    for shift, message in ((12, "shape must be large enough"), (-12, "below min_coordinate")):
        with pytest.raises(RuntimeError, match=message):
            program(features, coords + shift)
    program = voxops.export(chain(), [(features, coords.long())]).module()
    with pytest.raises(RuntimeError, match="coordinates must hold values"):
        program(features, coords.long() + 2**31)


def test_arguments_with_rows_of_their_own(device):
    class Queried(nn.Module):
        def forward(self, cloud, points, scale):
            x = voxops.SparseTensor(cloud["features"], cloud["coords"])
            return x.features_at_coordinates(points) * scale

    def arguments(rows, queries):
        features, coords = scene(rows, device)
        return {"features": features, "coords": coords}, scene(queries, device)[1] + 0.25, 2.0

    program = voxops.export(Queried(), [arguments(40, 40)]).module()
    assert_same_bits(program(*arguments(70, 9)), Queried()(*arguments(70, 9)))


def test_the_examples_are_checked():
    network, example = chain(), scene(40)
    for examples, error, message in (
        (example, TypeError, "list of one or more tuples"),
        ([], TypeError, "list of one or more tuples"),
        ([(sparse({0: 1}),)], TypeError, "build it inside"),
        ([scene(1)], ValueError, "at least 2 rows"),
        ([example, (example[0].double(), example[1])], ValueError, "differ only"),
    ):
        with pytest.raises(error, match=message):
            voxops.export(network, examples)


def test_a_manager_from_outside_is_refused_and_stays_right():
    x = voxops.SparseTensor(*scene(40))
    manager, weight = x.coordinate_manager, torch.randn(9, 4, 4)
    for body in (
        lambda m, f, c: voxops.SparseTensor(f, c, coordinate_manager=manager),
        lambda m, f, c: voxops.convolve(x, weight, 3).F.sum() + f,
        lambda m, f, c: voxops.pool(x, 2, 2).F.sum() + x.C.sum() + f,
    ):
        with pytest.raises(RuntimeError, match="both real and traced"):
            voxops.export(Network(body), [scene(40)])
    fresh = voxops.SparseTensor(*scene(40))
    assert_same_bits(*([y.C, voxops.convolve(y, weight, 3).F] for y in (x, fresh)))


def test_a_shared_manager_is_shared_within_the_program():
    def body(m, features, coords):
        return ME.SparseTensor(features, coords) + ME.SparseTensor(features, coords + 1)

    ME.set_sparse_tensor_operation_mode(ME.SparseTensorOperationMode.SHARE_COORDINATE_MANAGER)
    try:
        program = voxops.export(Network(body), [scene(40)]).module()
        assert ME.global_coordinate_manager() is None
        assert_same_bits(program(*scene(57)), Network(body)(*scene(57)))
    finally:
        ME.set_sparse_tensor_operation_mode(
            ME.SparseTensorOperationMode.SEPARATE_COORDINATE_MANAGER
        )
        ME.clear_global_coordinate_manager()


def window_sums(features, coords):
    return voxops.pool(voxops.SparseTensor(features, coords), 3, reduce="sum").F


NEAR, APART = ((torch.ones(2, 1), torch.tensor([[0, 0], [0, x]]).int()) for x in (1, 9))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "trace",
    [
        pytest.param(
            lambda f, example: torch.jit.trace(f, example),
            marks=pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="torch has none"),
        ),
        lambda f, example: make_fx(f)(*example),
        lambda f, example: make_fx(f, pre_dispatch=True)(*example),
    ],
    ids=["jit", "make_fx", "pre_dispatch"],
)
def test_tracers_that_fix_sizes_are_refused(trace):
    with pytest.raises(RuntimeError, match=r"Use voxops\.export"):
        trace(window_sums, NEAR)


def test_symbolic_tracing_bakes_in_no_map():
    assert make_fx(window_sums, tracing_mode="symbolic")(*NEAR)(*APART).tolist() == [[1], [1]]


def test_fake_and_functional_tensors():
    with FakeTensorMode(shape_env=ShapeEnv()) as mode:
        assert window_sums(*map(mode.from_tensor, NEAR)).shape[1] == 1
    assert torch.func.functionalize(window_sums)(*NEAR).tolist() == [[2], [2]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_names_the_way_that_works(dynamo, tmp_path):
    with pytest.raises(RuntimeError, match=r"Use voxops\.export"):
        torch.onnx.export(chain(conv(3)).eval(), scene(40), tmp_path / "net.onnx", dynamo=dynamo)
