"""The names of MinkowskiEngine that projects reach for beside its layers."""

import pytest
import torch

import voxops
import voxops.minkowski as ME
from voxops.minkowski.utils.gradcheck import gradcheck
from workloads import line, run_python, sparse

CUBE, CROSS = ME.RegionType.HYPER_CUBE, ME.RegionType.HYPER_CROSS


def scene(device):
    coords = torch.tensor([[1, 0], [0, 0], [0, 1], [1, 3], [0, 5]], device=device)
    return ME.SparseTensor(
        torch.randn(5, 2, dtype=torch.float64).to(device), coords, requires_grad=True
    )


def test_private_attributes(device):
    x = scene(device)
    assert (x._manager, x._manager._manager, x._D) == (
        x.coordinate_manager,
        x.coordinate_manager,
        1,
    )
    assert x._C is x.C
    assert x.get_device() == x.F.get_device()
    assert [rows.tolist() for rows in x._batchwise_row_indices] == [[1, 2, 4], [0, 3]]
    coarse = x._manager.stride(coordinate_map_key=x.coordinate_key, stride=2.0)
    assert x._manager.size(coordinate_map_key=coarse) == 4


def test_classes_and_enumerations():
    assert [int(CUBE), int(CROSS), int(ME.PoolingMode.LOCAL_MAX_POOLING)] == [0, 1, 2]
    relu = ME.MinkowskiReLU(inplace=True)
    assert isinstance(relu, ME.MinkowskiNonlinearityBase) and relu.module.inplace
    layers = relu, ME.MinkowskiConvolution(1, 1, 3, dimension=1), ME.MinkowskiGlobalMaxPooling()
    assert all(isinstance(layer, ME.MinkowskiModuleBase) for layer in layers)


def function_calls(x):
    """(function, its arguments, the layer's result) for each function that fills an output key."""
    manager, key, halve = (
        x.coordinate_manager,
        x.coordinate_map_key,
        ME.KernelGenerator(2, 2, dimension=1),
    )
    weight, mode = torch.randn(2, 2, 2).to(x.F).requires_grad_(), ME.ConvolutionMode.DEFAULT
    coarse, mask = voxops.pool(x, 2, 2).detach(), x.C[:, 1] > 0
    coarse.requires_grad_()
    up = coarse.coordinate_map_key
    local, whole = ME.PoolingMode.LOCAL_MAX_POOLING, ME.PoolingMode.GLOBAL_SUM_POOLING_KERNEL
    return manager, [
        (
            ME.MinkowskiConvolutionFunction,
            (x.F, weight, halve, mode, key),
            voxops.convolve(x, weight, 2, 2),
        ),
        (
            ME.MinkowskiConvolutionTransposeFunction,
            (coarse.F, weight, halve, mode, up),
            voxops.convolve_transpose(coarse, weight, 2, 2),
        ),
        (ME.MinkowskiLocalPoolingFunction, (x.F, local, halve, key), voxops.pool(x, 2, 2, "max")),
        (
            ME.MinkowskiLocalPoolingTransposeFunction,
            (coarse.F, local, halve, up),
            voxops.pool_transpose(coarse, 2, 2),
        ),
        (ME.MinkowskiGlobalPoolingFunction, (x.F, whole, key), voxops.global_pool(x, "sum")),
        (ME.MinkowskiPruningFunction, (x.F, mask, key), voxops.prune(x, mask)),
    ]


def test_functions_fill_their_output_key(device):
    manager, calls = function_calls(scene(device))
    for function, arguments, want in calls:
        out_key = ME.CoordinateMapKey(2)
        assert torch.equal(function().apply(*arguments, out_key, manager), want.F)
        assert out_key == want.coordinate_map_key
        assert gradcheck(function, (*arguments, out_key, manager))


def test_the_other_functions(device):
    x = scene(device)
    manager, key, summary = x.coordinate_manager, x.coordinate_map_key, voxops.global_pool(x)
    product = ME.BroadcastMode.ELEMENTWISE_MULTIPLICATION
    got = ME.MinkowskiBroadcastFunction.apply(
        x.F, summary.F, product, key, summary.coordinate_key, manager
    )
    assert torch.equal(got, x.F * summary.F[x.C[:, 0]])
    assert torch.equal(
        ME.MinkowskiInstanceNormFunction.apply(x.F, key, None, manager), voxops.instance_norm(x).F
    )
    united = ME.CoordinateMapKey(2)
    assert torch.equal(
        ME.MinkowskiUnionFunction.apply([key, key], united, manager, x.F, x.F),
        2 * x.F[[1, 2, 4, 0, 3]],
    )
    assert manager.size(united) == 5
    points = torch.tensor([[0, 0.25]], dtype=torch.float64, device=device)
    values, *pairs = ME.MinkowskiInterpolationFunction.apply(x.F, points, key, manager)
    torch.testing.assert_close(values[0], 0.75 * x.F[1] + 0.25 * x.F[2])
    for maps in (pairs, manager.interpolation_map_weight(key, points)):
        assert [part.tolist() for part in maps] == [[1, 2], [0, 0], [0.75, 0.25]]


def test_the_matrix_functions(device):
    rows, cols = torch.tensor([[0, 0, 2], [1, 2, 0]], device=device)
    mat, size = torch.tensor([[1.0], [2], [6]], device=device), torch.Size([3, 3])
    assert ME.MinkowskiSPMMFunction.apply(rows, cols, mat[:, 0], size, mat).tolist() == [
        [14],
        [0],
        [6],
    ]
    assert ME.MinkowskiSPMMAverageFunction.apply(rows, cols, size, mat).tolist() == [[4], [0], [1]]
    assert ME.MinkowskiDirectMaxPoolingFunction.apply(cols, rows, mat, 3).tolist() == [
        [6],
        [0],
        [1],
    ]
    with pytest.raises(ValueError, match="out_map must hold an index below 2"):
        ME.MinkowskiDirectMaxPoolingFunction.apply(cols, rows, mat, 2)


def test_the_managers_view_of_fields(device):
    points = torch.tensor([[0, 2.5], [1, 0.5], [0, 2.75]], device=device)
    field = ME.TensorField(torch.ones(3, 1, device=device), points)
    manager, key = field.coordinate_manager, field.coordinate_key
    voxels = field.sparse().coordinate_key
    assert key == field.coordinate_field_map_key == manager.insert_field(points, 1)
    assert key != manager.insert_field(points + 1, 1) and {key: 1}[field.clone().coordinate_key]
    assert torch.equal(manager.get_coordinate_field(key), points)
    assert [rows.tolist() for rows in manager.field_to_sparse_map(key, voxels)] == [
        [0, 1, 0],
        [0, 1, 2],
    ]
    assert [rows.tolist() for rows in manager.get_field_to_sparse_map(key, voxels)] == [
        [0, 1],
        [0, 1, 0],
    ]
    coarse, (index, _) = manager.field_to_sparse_insert_and_map(key, 4)
    assert (manager.get_coordinates(coarse).tolist(), index.tolist()) == ([[0, 0], [1, 0]], [0, 1])
    partial = manager.insert_and_map(torch.tensor([[1, 0]], device=device))[0]
    assert [rows.tolist() for rows in manager.field_to_sparse_map(key, partial)] == [[0], [1]]
    assert not manager.exists_field_to_sparse(key, partial)
    assert manager.field_to_sparse_keys(key) == [voxels, coarse]
    samples, rows = manager.origin_field_map(key)
    assert (samples.tolist(), [r.tolist() for r in rows]) == ([0, 1], [[0, 2], [1]])
    assert manager.size(manager.origin_field()) == 2


def test_global_pooling_onto_coordinates(device):
    x, layer = scene(device), ME.MinkowskiGlobalSumPooling()
    sums = layer(x)
    assert torch.equal(layer(x, sums.coordinate_key).F, sums.F)
    y = layer(x, torch.tensor([[1, 0], [4, 0], [0, 0]], device=device))
    assert y.C[:, 0].tolist() == [1, 4, 0]
    assert torch.equal(y.F, torch.stack([sums.F[1], 0 * sums.F[0], sums.F[0]]))


def test_a_cube_in_space_and_a_cross_in_time():
    generator = ME.KernelGenerator(3, axis_types=[CUBE, CUBE, CUBE, CROSS], dimension=4)
    kind, offsets, volume = generator.get_kernel([2, 2, 2, 1], False)
    cube = torch.cartesian_prod(*[torch.tensor([-2, 0, 2])] * 3).tolist()
    assert (kind, volume, generator.kernel_volume) == (ME.RegionType.CUSTOM, 29, 29)
    assert sorted(offsets.tolist()) == sorted(
        [[*c, 0] for c in cube] + [[0, 0, 0, -1], [0, 0, 0, 1]]
    )
    assert offsets[:4].tolist() == [[0, 0, 0, 0], [-2, 0, 0, 0], [2, 0, 0, 0], [0, -2, 0, 0]]
    layer = ME.MinkowskiConvolution(1, 1, kernel_generator=generator, dimension=4)
    torch.nn.init.ones_(layer.kernel)
    assert layer(ME.to_sparse_all(torch.ones(1, 1, 3, 3, 3, 3))).F.max() == 29
    kind, offsets, volume = ME.KernelGenerator(3, axis_types=[CUBE] * 2, dimension=2).get_kernel(
        [1, 1], False
    )
    assert (kind, offsets.numel(), volume) == (CUBE, 0, 9)
    with pytest.raises(AssertionError, match="axis_types"):
        ME.KernelGenerator(3, axis_types=[CUBE], dimension=2)


def test_given_coordinates_are_the_rows_of_a_converted_grid(device):
    grid = torch.tensor([[[0.0, 5, 0, 7]]], device=device)
    every = ME.MinkowskiToSparseTensor(coordinates=ME.dense_coordinates(grid.shape))
    assert line(every(grid)) == {0: 0, 1: 5, 2: 0, 3: 7}
    assert line(ME.MinkowskiToSparseTensor(coordinates=torch.tensor([[0, 3], [0, 0]]))(grid)) == {
        3: 7,
        0: 0,
    }
    with pytest.raises(ValueError, match="cells of a grid"):
        ME.MinkowskiToSparseTensor(coordinates=torch.tensor([[0, 4]]))(grid)


def test_summary(capsys):
    network = torch.nn.Sequential(
        ME.MinkowskiConvolution(1, 4, 3, 2, dimension=1),
        ME.MinkowskiReLU(),
        ME.MinkowskiBatchNorm(4),
    )
    network[2].requires_grad_(False)
    assert ME.utils.summary(network, sparse({0: 1, 1: 1, 4: 1})) == (20, 12)
    table = [row.split() for row in capsys.readouterr().out.splitlines()]
    assert table[1:3] == [
        ["MinkowskiConvolution", "[2,", "4]", "12"],
        ["MinkowskiReLU", "[2,", "4]", "0"],
    ]


def test_the_compiled_modules_quantizers():
    code = """
import numpy as np, torch, voxops.minkowski
voxops.minkowski.install()
import MinkowskiEngineBackend._C as backend
from MinkowskiEngine.utils.gradcheck import gradcheck
coords, labels = np.array([[3], [5], [3]], np.int32), np.array([1, 2, 4], np.int32)
print([part.tolist() for part in backend.quantize_np(coords)])
print([part.tolist() for part in backend.quantize_th(torch.from_numpy(coords))])
print(backend.quantize_label_np(coords, labels, -1)[2].tolist())
print(backend.quantize_label_th(torch.from_numpy(coords), torch.from_numpy(labels), -1)[2].tolist())
"""
    assert run_python(code).splitlines() == ["[[0, 1], [0, 1, 0]]"] * 2 + ["[-1, 2]"] * 2
