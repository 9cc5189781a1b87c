"""The operators as citizens of PyTorch: opcheck, gradcheck, autocast and torch.compile."""

import pytest
import torch

import voxops
from voxops._testing.case import FLOATS, REDUCTIONS

ops = torch.ops.voxops
GRID = [0.5, 0.5, 1.0], [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]


def convolution_plans(table):
    """Valid plans of a table and its reverse, and its pairs, for the backends of this tree."""
    offsets, targets = (table.T >= 0).nonzero().T
    pairs = torch.stack([table[targets, offsets], targets.int()], 1)
    starts = torch.searchsorted(
        offsets.contiguous(), torch.arange(table.shape[1] + 1, device=table.device)
    )
    order = [torch.arange(len(table), device=table.device, dtype=torch.int32)]
    return order, order, [pairs, starts]


def samples(device, dtype):
    """Arguments for every operator in torch.ops.voxops."""
    points = torch.randn(40, 4, device=device, dtype=dtype)
    leaf = points.clone().requires_grad_()
    coords = torch.randint(-1, 3, (40, 3), device=device, dtype=torch.int32)
    labels = coords[:, 0].contiguous()
    _, *tables = ops.group_points(coords)
    maxima, winners = ops._max_groups(points, *tables, True)
    voxels, _, _, slots = ops.hard_voxelize(points, *GRID, 2)
    manager = voxops.CoordinateManager(1)
    key, _ = manager.insert_and_map(
        torch.cartesian_prod(torch.arange(2), torch.arange(20)).to(device)
    )
    near, back = (manager.neighbors(key, key, 3, reverse=reverse) for reverse in (False, True))
    pooled, counts, offsets = ops._pool(points, near, back, "max")
    weight = torch.randn(3, 2, 6, device=device, dtype=dtype)
    learned, bias = weight.clone().requires_grad_(), weight[0, 0].clone().requires_grad_()
    plan, back_plan, pairs = convolution_plans(near)
    rows, image = points.repeat(1, 2)[:, :6], points.view(2, 2, 5, 8)
    mask, filters = image[:, 0, 1:-1] > 0, weight.permute(2, 1, 0)[..., None].contiguous()
    last = image.contiguous(memory_format=torch.channels_last).requires_grad_()
    shares = torch.rand(40, 3, device=device, dtype=torch.promote_types(dtype, torch.float32))
    return {
        "_weigh_corners": [(leaf, near, shares, 40, adjoint) for adjoint in (False, True)],
        "_sum_rows": [(points,)],
        "_convolve": [
            (leaf, learned, 2, bias, None, False, near, plan, back, back_plan, False, pairs),
            (points, weight, 2, None, rows, True, near, plan, None, [], False, []),
        ],
        "_convolve_backward_input": [(rows, weight, 2, near, plan, True)],
        "_convolve_backward_weight": [(points, rows, weight, 2, near, pairs)],
        "masked_conv2d": [
            (image, mask, filters),
            (last, mask, filters.clone().requires_grad_(), bias),
        ],
        "_masked_conv2d_backward": [
            (
                rows[:, :1].new_ones(2, 6, 3, 8),
                image,
                mask,
                filters,
                [1],
                [0],
                [1],
                1,
                [True, False, True],
            )
        ],
        "unique_rows": [(coords,), (coords.long(),)],
        "_quantize_points": [(points, [0.5], torch.int32), (coords, [2.0], torch.int64)],
        "_voxel_labels": [(labels, *ops.unique_rows(coords), -100)],
        "quantize": [(points, [0.5])]
        + [(points, [1.0], leaf, labels, reduce) for reduce in ("first", *REDUCTIONS)],
        "dynamic_voxelize": [(leaf, *GRID), (points, *GRID, [15, 25])],
        "hard_voxelize": [(leaf, *GRID, 2), (leaf, *GRID, 2, 5, [15, 25])],
        "_hard_voxelize_backward": [(voxels, slots)],
        "group_points": [(coords,), (coords.long(),)],
        "_group_by_index": [(tables[0], len(maxima))],
        "_reduce_groups": [(leaf, *tables, True, reduce) for reduce in REDUCTIONS],
        "_max_groups": [(points, *tables, False)],
        "_spread_groups": [(maxima.clone().requires_grad_(), *tables, True)],
        "_pool": [(leaf, near, back, reduce) for reduce in REDUCTIONS]
        + [(points, near, None, "max")],
        "_pool_backward": [(pooled, back, counts, offsets, "max")],
        "_reduce_groups_backward": [(maxima, tables[0], tables[2], winners, "max")],
        "dynamic_scatter": [(leaf, coords, reduce) for reduce in REDUCTIONS],
    }


OPERATORS = sorted(
    name.removeprefix("voxops::")
    for name in torch._C._dispatch_get_all_op_names()
    if name.startswith("voxops::")
)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("name", OPERATORS)
def test_opcheck(name, dtype, device):
    checks = ["test_schema", "test_faketensor", "test_aot_dispatch_dynamic"]
    if device != "sim":  # Torch has this check for its own devices only.
        checks.append("test_autograd_registration")
    for arguments in samples(device, dtype)[name]:
        results = torch.library.opcheck(getattr(ops, name).default, arguments, test_utils=checks)
        assert set(results.values()) == {"SUCCESS"}


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_gradcheck_of_reductions(reduce, device):
    features = torch.randn(30, 3, dtype=torch.float64, device=device, requires_grad=True)
    coords = torch.randint(-1, 3, (30, 2), device=device)
    assert torch.autograd.gradcheck(
        lambda x: (
            voxops.dynamic_scatter(x, coords, reduce).features,
            voxops.quantize(coords, features=x, reduce=reduce).features,
        ),
        features,
    )


def test_gradcheck_of_hard_voxelize(device):
    points = torch.randn(30, 4, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda x: voxops.hard_voxelize(x.split([10, 20]), 1.0, GRID[1], 2, 3).points, points
    )


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=str)
def test_autocast_leaves_positions_alone(low, training, device):
    points = 1000 + torch.rand(200, 3, device=device)
    grid = 0.25, (1000, 1000, 1000, 1001, 1001, 1001)
    expected = voxops.dynamic_voxelize(points, *grid)
    encoder = torch.nn.Linear(3, 8, device=device)
    with torch.autocast(device, low), torch.set_grad_enabled(training):
        cells = voxops.dynamic_voxelize(points, *grid)
        assert voxops.hard_voxelize(points, *grid, 3).points.dtype == torch.float32
        assert len(voxops.quantize(points, 0.25).coords) == len(expected.unique(dim=0))
        pooled = voxops.dynamic_scatter(encoder(points - 1000).to(low), cells, "max").features
    assert torch.equal(cells, expected)
    assert pooled.dtype == low
    if training:
        pooled.sum().backward()
        assert torch.equal(encoder.bias.grad.cpu(), torch.full((8,), float(len(pooled))))


def pipeline(points, weight):
    features = points @ weight
    cells = voxops.dynamic_voxelize(points, *GRID)
    means = voxops.dynamic_scatter(features, cells)
    return (
        means.features,
        voxops.dynamic_scatter(features, means.grouping, "max").features,
        voxops.hard_voxelize([points, points + 0.1], *GRID, 3).points,
        voxops.quantize(points, 0.5, features=features, reduce="sum").features,
        voxops.masked_conv2d(
            features[..., None, None], points[:, :1, None], weight[..., None, None]
        ),
    )


def test_compiles_with_no_row_count_baked_in(device):
    torch.compiler.reset()
    compiled = torch.compile(pipeline, fullgraph=True, dynamic=True, backend="aot_eager")
    weight = torch.randn(3, 5, device=device, requires_grad=True)
    for rows in (10, 300, 1, 0):
        points = torch.randn(rows, 3, device=device)
        with torch.compiler.set_stance("fail_on_recompile" if rows == 300 else "default"):
            got = compiled(points, weight)
        want = pipeline(points, weight)
        torch.testing.assert_close(got, want)
        grads = [torch.autograd.grad(sum(o.sum() for o in outs), weight) for outs in (got, want)]
        torch.testing.assert_close(*grads)


def test_inference_mode(device):
    points, weight = torch.randn(50, 3, device=device), torch.randn(3, 2, device=device)
    with torch.inference_mode():
        got = pipeline(points.clone(), weight)
    torch.testing.assert_close(got, pipeline(points, weight), rtol=0, atol=0)
