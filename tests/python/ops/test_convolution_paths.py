"""Every convolution path and dtype against torch's dense convolution in float64."""

import math

import pytest
import torch
from torch.nn import functional

import voxops
from voxops._testing.case import FLOATS
from workloads import assert_same_bits, run_python

WIDTHS = [(1, 3), (3, 17), (4, 32), (32, 32), (17, 64), (64, 64), (96, 96), (128, 128), (40, 256)]
WIDTHS += [(256, 256), (384, 200), (1025, 17), (8, 1025)]
PRECISIONS = [(path, dtype) for path in ("fma", "mma", "wgmma") for dtype in FLOATS[:3]]
PRECISIONS.append(("fma", torch.float64))


@pytest.fixture
def force(monkeypatch):
    """Forces a CUDA path, with TF32 for float32 on tensor cores."""

    def force(path, dtype):
        monkeypatch.setenv("VOXOPS_CUDA_CONVOLUTION", path)
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", path != "fma")
        if voxops.convolution_path(torch.ones(1, 1, device="cuda", dtype=dtype)) != path:
            pytest.skip(f"this GPU or build lacks {path}")

    return force


def poison(device):
    """Leaves NaN in the memory that the next outputs and scratch buffers get."""
    blocks = [torch.full((size,), math.nan, device=device) for size in [1 << 17] * 64 + [1 << 25]]
    for block in blocks:
        block.view(torch.int32).fill_(-1)


def check(ours, reference, inputs, operand_error=0):
    """Values and gradients, each within the rounding of its terms and of the result."""
    device, dtype = inputs[0].device, inputs[0].dtype
    leaves = [x.clone().requires_grad_() for x in inputs]
    poison(device)
    output = ours(*leaves)
    grad = torch.randn_like(output)
    poison(device)
    results = [output, *torch.autograd.grad(output, leaves, grad)]

    def exact(change):
        leaves = [change(x.double()).requires_grad_() for x in inputs]
        value = reference(*leaves)
        return [value, *torch.autograd.grad(value, leaves, change(grad.double()))]

    accumulator = torch.finfo(torch.promote_types(dtype, torch.float32))
    limits = torch.finfo(dtype)
    for got, want, size in zip(results, exact(torch.clone), exact(torch.abs), strict=True):
        allowed = (
            limits.eps * (want.abs() + limits.tiny) + (16 * accumulator.eps + operand_error) * size
        )
        assert got.dtype == dtype
        assert ((got - want).abs() <= allowed).all()
        assert (got - want).norm() <= (
            limits.eps + 64 * accumulator.eps + operand_error
        ) * want.norm()


def check_sparse(device, dtype, inputs, outputs, side, operand_error=0):
    density = torch.linspace(0.02, 0.9, side, device=device)
    cells = (torch.rand(2, side, side, side, device=device) < density).nonzero()
    x = voxops.SparseTensor(torch.randn(len(cells), inputs, device=device, dtype=dtype), cells)
    weight = torch.randn(27, inputs, outputs, device=device).div(math.sqrt(inputs)).to(dtype)

    def ours(features, weight, bias):
        return voxops.convolve(x.with_features(features), weight, 3, bias=bias).F

    def dense(features, weight, bias):
        grid = features.new_zeros(2, side, side, side, inputs).index_put(tuple(cells.T), features)
        filters = weight.view(3, 3, 3, inputs, outputs).permute(4, 3, 2, 1, 0)
        result = functional.conv3d(grid.movedim(4, 1), filters, bias, padding=1)
        return result.movedim(1, 4)[tuple(cells.T)]

    check(ours, dense, [x.F, weight, weight[0, 0]], operand_error)


def check_masked(device, dtype, inputs, outputs, side, operand_error=0):
    image = torch.randn(2, inputs, side, side + 3, device=device, dtype=dtype)
    mask = torch.rand(2, side, side + 3, device=device) < 0.5
    weight = torch.randn(outputs, inputs, 3, 3, device=device).div(math.sqrt(inputs)).to(dtype)
    check(
        lambda x, w, b: voxops.masked_conv2d(x, mask, w, b, padding=1),
        lambda x, w, b: functional.conv2d(x, w, b, padding=1) * mask[:, None],
        [image, weight, weight[:, 0, 0, 0]],
        operand_error,
    )


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
@pytest.mark.parametrize(("path", "dtype"), PRECISIONS, ids=str)
def test_each_cuda_path(path, dtype, widths, cuda, force):
    force(path, dtype)
    operand_error = 2**-9 if dtype == torch.float32 and path != "fma" else 0
    check_sparse(cuda, dtype, *widths, 28, operand_error)  # Enough rows for the widest tile.
    check_masked(cuda, dtype, *widths, 20, operand_error)


@pytest.mark.parametrize(
    ("width", "groups"), [(24, 1), (64, 1), (96, 1), (256, 1), (16, 16), (6, 3)]
)
@pytest.mark.parametrize(("path", "dtype"), PRECISIONS, ids=str)
def test_the_weights_gradient_takes_each_pair_once(path, dtype, width, groups, cuda, force):
    """Many blocks share the full offsets, and several sparse ones lie in one block's share."""
    force(path, dtype)
    filled = torch.tensor([0.9, 0, 1e-4, 0.003, 1, 0.02, 0, 0.3, 1e-3], device=cuda)
    for rows in (1, 129, 5000, 200_001):
        # Few terms differ from 0, so the sums are whole numbers that bfloat16 holds exactly.
        features = torch.randint(-1, 2, (rows, width), device=cuda).to(dtype)
        grad = (torch.rand(rows, width, device=cuda) < 1000 / rows).to(dtype)
        table = torch.randint(rows, (rows, 9), device=cuda, dtype=torch.int32)
        table[torch.rand(rows, 9, device=cuda) >= filled] = -1
        got = torch.ops.voxops._convolve_backward_weight(features, grad, groups, table, None)

        padded = functional.pad(features.double(), (0, 0, 0, 1)).unflatten(1, (groups, -1))
        by_group = grad.double().unflatten(1, (groups, -1))
        for sums, sources in zip(got, table.T, strict=True):
            wanted = torch.einsum("rgi,rgo->igo", padded[sources], by_group).flatten(1)
            assert torch.equal(sums, wanted.to(dtype))


@pytest.mark.parametrize("live", [450_001, 1_300_000])
def test_a_table_that_is_sorted_in_parts_loses_no_row(live, cuda):
    """The rows beyond `live` are the padding of a counted call, which must be sorted last."""
    rows = 1_300_000
    features = torch.randint(-1, 2, (rows, 16), device=cuda).half()
    weight = torch.randint(-1, 2, (11, 16, 16), device=cuda).half()
    table = torch.randint(-2 * rows, rows, (rows, 11), device=cuda).clamp(min=-1).int()
    table[live:] = -1
    count, got = torch.tensor(live, device=cuda).int(), torch.full_like(features, math.nan)
    nothing = dict.fromkeys(["packed", "plan", "scale", "shift", "residual"])
    torch.ops.voxops._counted_convolve(
        features,
        weight,
        1,
        neighbors=table,
        count=count,
        relu=False,
        usual_rows=live,
        reuses_table=False,
        output=got,
        **nothing,
    )

    padded = functional.pad(features.float(), (0, 0, 0, 1))
    terms = (
        padded[sources] @ matrix.float()
        for sources, matrix in zip(table[:live].T, weight, strict=True)
    )
    assert torch.equal(got[:live], sum(terms).half())


@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize(
    ("inputs", "outputs", "groups"),
    [(32, 64, 1), (72, 56, 1), (96, 96, 1), (128, 96, 1), (64, 128, 1), (128, 256, 1), (24, 40, 3)],
)
def test_hoppers_tiles_are_exact_for_any_number_of_rows(
    inputs, outputs, groups, dtype, cuda, force
):
    """The sizes take each tile, and give a block from one to many of them. 40 offsets are two
    rounds of the table, and some tiles have no source in one of them, or in both."""
    force("wgmma", dtype)

    def whole_numbers(*shape):
        return torch.randint(-1, 2, shape, device=cuda).to(dtype)

    weight, bias = whole_numbers(40, inputs, groups * outputs), whole_numbers(groups * outputs)
    for rows in (1, 700, 6001, 15_000, 150_000):
        features = whole_numbers(rows, groups * inputs)
        residual = whole_numbers(rows, groups * outputs)
        table = torch.randint(-9 * rows, rows, (rows, 40), device=cuda).clamp(min=-1).int()
        table[: rows // 2, :32] = table[rows // 4 : rows * 3 // 4, 32:] = -1

        padded = functional.pad(features.double(), (0, 0, 0, 1)).unflatten(1, (groups, -1))
        wanted = residual.double() + bias
        for sources, matrix in zip(
            table.T, weight.double().unflatten(2, (groups, -1)), strict=True
        ):
            wanted += torch.einsum("ngi,igo->ngo", padded[sources], matrix).flatten(1)
        poison(cuda)
        got = torch.ops.voxops._convolve(
            features, weight, groups, bias, residual, True, table, None, False, None, None, None
        )
        assert torch.equal(got, wanted.relu().to(dtype))


def check_the_cpu():
    for dtype in (torch.float32, torch.float64):
        for widths in [(1, 3), (17, 64), (32, 32), (96, 40), (300, 17)]:
            check_sparse("cpu", dtype, *widths, 9)
            check_masked("cpu", dtype, *widths, 9)
    return voxops.convolution_path(torch.ones(1, 1))


@pytest.mark.parametrize(
    ("capability", "path"), [("default", "portable"), ("avx2", "avx2"), ("avx512", "avx512")]
)
def test_each_cpu_path(capability, path):
    levels = ["DEFAULT", "AVX2", "AVX512"]
    best = torch.backends.cpu.get_cpu_capability()
    if capability.upper() not in levels[: levels.index(best) + 1 if best in levels else 1]:
        pytest.skip(f"this processor lacks {path}")
    code = "import ops.test_convolution_paths as t; print(t.check_the_cpu())"
    assert run_python(code, ATEN_CPU_CAPABILITY=capability).strip() == path


def test_float32_stays_true_unless_torch_allows_tf32(cuda, monkeypatch):
    weight = torch.ones(64, 64, device=cuda)
    monkeypatch.setenv("VOXOPS_CUDA_CONVOLUTION", "wgmma")
    assert voxops.convolution_path(weight) == voxops.convolution_path(weight.double()) == "fma"
    monkeypatch.setenv("VOXOPS_CUDA_CONVOLUTION", "fastest")
    with pytest.raises(RuntimeError, match="VOXOPS_CUDA_CONVOLUTION"):
        voxops.convolution_path(weight.half())


@pytest.mark.parametrize(
    ("path", "dtype"), [*zip(("fma", "mma", "wgmma"), FLOATS[:3], strict=True)], ids=str
)
def test_each_path_repeats_bit_for_bit(path, dtype, cuda, force):
    force(path, dtype)
    cells = torch.randint(0, 40, (60_000, 4), device=cuda) // torch.tensor([20, 1, 1, 1]).cuda()
    features = torch.randn(60_000, 96, device=cuda, dtype=dtype)
    weight = torch.randn(27, 96, 256, device=cuda).div(100).to(dtype).requires_grad_()

    def step():
        x = voxops.SparseTensor(features, cells)
        y = voxops.convolve(x.with_features(x.F.requires_grad_()), weight, 3).F
        return [y, *torch.autograd.grad(y, (x.F, weight), y)]

    first = step()
    for _ in range(5):
        assert_same_bits(step(), first)


@pytest.mark.parametrize("groups", [1, 256])
def test_more_than_2_to_the_31_elements(groups, cuda):
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("it needs 40 GiB on the GPU")
    rows, tail = 9_000_000, 1000
    coords = functional.pad(torch.arange(rows, device=cuda, dtype=torch.int32)[:, None], (1, 0))
    features = torch.randint(-2, 3, (rows, 256), device=cuda, dtype=torch.half).requires_grad_()
    weight = torch.randint(-1, 2, (3, 256 // groups, 256), device=cuda).half().requires_grad_()
    y = voxops.convolve(voxops.SparseTensor(features, coords), weight, 3, groups=groups).F
    grad = torch.zeros_like(y)
    grad[-tail:].random_(-1, 2)
    grad_features, grad_weight = torch.autograd.grad(y, (features, weight), grad)

    x, w = (t.detach().double().requires_grad_() for t in (features[-tail - 1 :], weight))
    want = functional.conv1d(x.T, w.permute(2, 1, 0), padding=1, groups=groups).T[1:]
    wanted = want, *torch.autograd.grad(want, (x, w), grad[-tail:].double())
    got = y[-tail:], grad_features[-tail - 1 :], grad_weight
    assert_same_bits([t.double() for t in got], wanted)


@pytest.mark.parametrize("groups", [1, 256])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_a_masked_image_of_more_than_2_to_the_31_elements(layout, groups, cuda):
    if torch.cuda.mem_get_info()[0] < 20 << 30:
        pytest.skip("it needs 20 GiB on the GPU")
    image = torch.empty(1, 256, 3000, 3000, device=cuda, dtype=torch.half, memory_format=layout)
    weight = torch.randint(-1, 2, (256, 256 // groups, 3, 3), device=cuda).half()
    mask = torch.zeros(1, 3000, 3000, device=cuda, dtype=torch.bool)
    mask[:, -9:, -9:] = True
    got = voxops.masked_conv2d(image.random_(-2, 3), mask, weight, padding=1, groups=groups)
    corner = image[..., -10:, -10:].double()
    want = functional.conv2d(corner, weight.double(), padding=1, groups=groups)
    assert_same_bits(got[..., -9:, -9:].double(), want[..., 1:, 1:])
    assert not got[..., :-9, :].any()
