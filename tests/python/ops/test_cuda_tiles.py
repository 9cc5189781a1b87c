"""The number of rows chooses a convolution's tile on CUDA, and whether the rows are sorted.

Neither may change a row's result.
"""

import pytest
import torch

import voxops
from workloads import assert_same_bits

SIDE = 12
SAMPLES = 1, 10, 24, 60  # Each has about 860 rows.
WIDTHS = [(4, 16), (24, 8), (32, 32), (64, 64), (72, 96), (200, 128), (128, 256)]


def convolve_copies(samples, features, cells, weight, size=3):
    """Convolves a batch whose samples are all the same, and returns a matrix for each."""
    numbers = torch.arange(samples, device=cells.device).repeat_interleave(len(cells))
    coords = torch.cat([numbers[:, None], cells.repeat(samples, 1)], 1)
    x = voxops.SparseTensor(features.repeat(samples, 1), coords)
    return voxops.convolve(x, weight, size).F.unflatten(0, (samples, -1))


@pytest.mark.parametrize(("inputs", "outputs"), WIDTHS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_whole_numbers_equal_a_dense_convolution(dtype, inputs, outputs, cuda):
    grid = torch.randint(-2, 3, (SIDE, SIDE, SIDE, inputs), dtype=torch.float64)
    occupied = torch.rand(SIDE, SIDE, SIDE) < 0.5
    weight = torch.randint(-2, 3, (27, inputs, outputs), dtype=torch.float64)
    filters = weight.view(3, 3, 3, inputs, outputs).permute(4, 3, 2, 1, 0)
    dense = torch.conv3d((grid * occupied[..., None]).movedim(3, 0), filters, padding=1)
    want = dense.movedim(0, 3)[occupied].to(cuda, dtype)

    sample = grid[occupied].to(cuda, dtype), occupied.nonzero().to(cuda), weight.to(cuda, dtype)
    for samples in SAMPLES:
        assert_same_bits(convolve_copies(samples, *sample), want.expand(samples, -1, -1))


@pytest.mark.parametrize(("inputs", "outputs"), WIDTHS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.float32], ids=str)
def test_a_sample_is_rounded_alike_in_any_batch(dtype, inputs, outputs, cuda, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", True)
    cells = (torch.rand(SIDE, SIDE, SIDE, device=cuda) < 0.5).nonzero()
    features = torch.randn(len(cells), inputs, device=cuda, dtype=dtype)
    weight = torch.randn(27, inputs, outputs, device=cuda, dtype=dtype)
    alone = convolve_copies(1, features, cells, weight)
    for samples in SAMPLES[1:]:
        got = convolve_copies(samples, features, cells, weight)
        assert_same_bits(got, alone.expand_as(got))


@pytest.mark.parametrize("size", [(2, 1, 1), 2, (4, 4, 2), (3, 3, 4), 5, 7], ids=str)
def test_sorted_rows_equal_unsorted_ones_for_any_kernel(size, cuda):
    cells = (torch.rand(SIDE, SIDE, SIDE, device=cuda) < 0.5).nonzero()
    volume = len(voxops.KernelRegion.cube(size).offsets(3))
    features = torch.randint(-2, 3, (len(cells), 64), device=cuda).half()
    weight = torch.randint(-2, 3, (volume, 64, 64), device=cuda).half()
    alone, batch = (convolve_copies(n, features, cells, weight, size) for n in SAMPLES[:2])
    assert_same_bits(batch, alone.expand_as(batch))
