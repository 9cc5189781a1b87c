"""voxops.capture gives eager's results on any scene."""

import copy
import gc
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import voxops
from captured import Function, captured_strictly, check_scenes, poisoned_padding  # noqa: F401
from deployed import Network, chain, conv, on_a_grid, scene
from voxops import nn as vnn
from voxops import spconv
from voxops._capture.captured import MOST_REPLAYS
from voxops._capture.rewrites import DESTINATION, fused_convolution
from voxops._tools.demo.unet import UNet


def volume(rows, device, side=None, dtype=torch.float32):
    """Distinct cells in a cube. The larger its side, the more rows each coarser level has."""
    side = side or 2 + round(3 * rows ** (1 / 3))
    generator = torch.Generator().manual_seed(rows)
    cells = torch.randint(side, (rows, 4), generator=generator, dtype=torch.int32)
    cells[:, 0] %= 2
    cells = cells[voxops.unique_rows(cells).index]
    return torch.randn(len(cells), 4, generator=generator).to(device, dtype), cells.to(device)


def unet(device, unit=8):
    def body(m, features, coords):
        return m[0](voxops.SparseTensor(features, coords))

    return Network(body, UNet(4, 5, unit)).to(device).eval()


def two_levels(device):
    return chain(conv(3), vnn.BatchNorm(4), vnn.ReLU(), conv(2, 2)).to(device).eval()


def check_equal(captured, model, arguments, **tolerances):
    with torch.no_grad():
        torch.testing.assert_close(captured(*arguments), model(*arguments), **tolerances)


def test_a_unet_is_all_convolutions_and_takes_varied_scenes(device):
    sizes = random.Random(0).choices(range(2, 3000), k=4)
    scenes = [volume(rows, device, side) for rows in sizes for side in (None, 200)]
    captured = check_scenes(unet(device), volume(300, device), scenes, rtol=1e-4, atol=1e-4)

    steps = captured._program.steps
    convolutions = [step for step in steps if step.target is fused_convolution]
    assert len(convolutions) == 48
    assert sum(DESTINATION in step.meta for step in convolutions) == 8
    assert not [step for step in steps if any(w in step.name for w in ("norm", "relu", "add_"))]


@pytest.mark.parametrize("poisoned", [False, True])
def test_a_thousand_scenes(poisoned, cuda, request):
    """Some are empty, and some are far larger or far sparser than the example."""
    if poisoned:
        request.getfixturevalue("poisoned_padding")

    def body(m, features, coords):
        x = voxops.SparseTensor(features, coords)
        return m[1](x.with_features(m[0](x)))

    model = Network(body, UNet(4, 8, 16), vnn.Convolution(8, 8, 2, 2)).to(cuda).eval()
    captured, rng = captured_strictly(model, volume(3000, cuda)), random.Random(0)
    tiny_scenes = 0
    for _ in range(1000):
        arguments = volume(int(2 ** rng.uniform(-0.5, 16)), cuda, rng.choice([None, None, 200]))
        check_equal(captured, model, arguments, rtol=1e-4, atol=1e-4)
        tiny_scenes += len(arguments[0]) < 2
    assert len(captured.eager_calls) == tiny_scenes > 0


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_wide_layers_in_half_precision(dtype, cuda):
    """At these sizes, the kernels take every kind of tile."""
    model = unet(cuda, unit=32)
    captured = captured_strictly(copy.deepcopy(model).to(dtype), volume(5000, cuda, dtype=dtype))
    for rows in (5000, 40, 20_000, 200_000):
        features, coords = volume(rows, cuda, dtype=dtype)
        with torch.no_grad():
            wanted = model(features.float(), coords)[0]
        error = (captured(features, coords)[0] - wanted).abs().max()
        assert error < 8 * torch.finfo(dtype).eps * wanted.abs().max()
    assert not captured.eager_calls


def test_spconvs_layers_are_fused_unless_an_example_repeats_an_index(device):
    layers = spconv.SubMConv2d(4, 4, 3), nn.BatchNorm1d(4), nn.ReLU(), spconv.ToDense()
    model, repeating = on_a_grid(*layers).to(device).eval(), scene(60, device)
    distinct = [part[voxops.unique_rows(repeating[1]).index] for part in repeating]

    captured = check_scenes(model, tuple(distinct), [distinct])
    assert not [step for step in captured._program.steps if "relu" in step.name]
    check_equal(captured, model, repeating)
    check_scenes(model, repeating, [repeating, distinct])


def test_what_the_program_does_not_cover_runs_eagerly(device):
    model = two_levels(device)
    captured = captured_strictly(model, scene(60, device))
    features, coords = scene(30, device)
    for arguments in (scene(0, device), scene(1, device), (features, coords.long())):
        check_equal(captured, model, arguments)
    assert len(captured.eager_calls) == 3


def test_bad_input_gets_the_models_own_error(device):
    model = chain(conv(3, 3)).to(device).eval()
    captured = voxops.capture(model, [scene(60, device)])
    features, coords = scene(60, device)
    with pytest.raises(ValueError, match="a row for each"):
        captured(features[:50], coords)
    far = coords.clone()
    far[7, 1] = -(2**31)
    with pytest.raises(RuntimeError, match="overflow int32"):
        captured(features, far)
    check_equal(captured, model, (features, coords))


def test_an_index_past_the_live_rows_never_reads_padding():
    captured = voxops.capture(Function(lambda f, c: f[c[:, 1].long()]), [scene(60)])
    with pytest.raises(IndexError):
        captured(*scene(5))


def test_results_belong_to_the_caller_and_repeat(device):
    captured = voxops.capture(two_levels(device), [scene(60, device)])
    first = captured(*scene(50, device))
    kept = copy.deepcopy(first)
    for rows in (70, 500, 9):
        captured(*scene(rows, device))
    torch.testing.assert_close(first, kept, rtol=0, atol=0)
    torch.testing.assert_close(captured(*scene(50, device)), kept, rtol=0, atol=0)
    assert first[0].untyped_storage().nbytes() == first[0].nbytes


def test_later_changes_to_the_model_reach_neither_the_graph_nor_eager_calls(device):
    model = two_levels(device).train()
    frozen = copy.deepcopy(model).eval()
    captured = voxops.capture(model, [scene(60, device)])
    assert model.training
    for parameter in model.parameters():
        parameter.data.mul_(3)
    for rows in (60, 1, 3000):
        check_equal(captured, frozen, scene(rows, device))
    with pytest.raises(TypeError, match="capture the model again"):
        copy.deepcopy(captured)


def test_it_keeps_the_autocast_of_its_capture_in_every_mode(device):
    model = two_levels(device)
    with torch.autocast(device, torch.bfloat16), torch.inference_mode():
        captured = voxops.capture(model, [scene(60, device)])
        wanted = [model(*scene(rows, device)) for rows in (1, 50, 200)]
    for rows, results in zip((1, 50, 200), wanted, strict=True):
        features, coords = scene(rows, device)
        got = captured(features.requires_grad_(), coords)
        torch.testing.assert_close(got, results, rtol=0.02, atol=0.02)
        assert not got[0].requires_grad


def test_graphs_are_few_and_a_small_scene_gets_a_small_one(device):
    captured = voxops.capture(
        Function(lambda rows: rows.sum(0)), [(torch.ones(1000, device=device),)]
    )
    for rows in [3 << shift for shift in range(20)] + [2000]:
        assert captured(torch.ones(rows, device=device)) == rows
        assert len(captured._replays) <= MOST_REPLAYS
        (capacity,) = list(captured._replays)[-1]
        assert rows <= capacity < 2 * max(rows, 1024)


def test_memory_stops_growing_and_is_given_back(cuda):
    model = two_levels(cuda)
    scenes = [scene(rows, cuda) for rows in random.Random(0).choices(range(2, 50_000), k=30)]
    before = torch.cuda.memory_allocated()
    captured, used = voxops.capture(model, scenes[:1]), []
    for _ in range(3):
        for arguments in scenes:
            captured(*arguments)
        used.append((torch.cuda.memory_allocated(), torch.cuda.memory_reserved()))
    assert used[1] == used[2]
    del captured
    gc.collect()
    assert torch.cuda.memory_allocated() <= before


def test_threads_and_streams_may_share_it(device):
    model = two_levels(device)
    captured = voxops.capture(model, [scene(200, device)])

    def work(seed):
        with torch.cuda.stream(torch.cuda.Stream() if device == "cuda" else None):
            for rows in range(100, 200, 10):
                check_equal(captured, model, scene(rows, device, seed))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))


def test_wrong_arguments_are_named():
    with pytest.raises(TypeError, match="model must be"):
        voxops.capture(torch.relu, [scene(9)])
    with pytest.raises(TypeError, match="examples must be"):
        voxops.capture(nn.ReLU(), scene(9))
    with pytest.raises(ValueError, match="examples must hold tensors"):
        voxops.capture(nn.Identity(), [(3,)])
