"""The point operators together, under autocast, torch.compile, inference mode and autograd."""

import pytest
import torch

import voxops

GRID = [0.5, 0.5, 1.0], [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]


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


def test_a_mean_has_a_second_derivative(device):
    features = torch.ones(2, 1, device=device, requires_grad=True)
    out = voxops.dynamic_scatter(features, torch.zeros(2, 1, device=device).int()).features
    (grad,) = torch.autograd.grad(out.square().sum(), features, create_graph=True)
    assert torch.autograd.grad(grad.sum(), features)[0].tolist() == [[1], [1]]
