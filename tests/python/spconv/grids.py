"""Small inputs and layers for the tests of spconv's interface."""

import math

import torch

import voxops.spconv as spconv

CHANNELS = 3
SAMPLES = 2


def random_indices(shape, rows=30, seed=0):
    """Distinct cells of all samples in no order, which fill at most half of the grid."""
    cells = SAMPLES * math.prod(shape)
    chosen = torch.randperm(cells, generator=torch.Generator().manual_seed(seed))
    return torch.stack(torch.unravel_index(chosen[: min(rows, cells // 2)], (SAMPLES, *shape)), 1)


def tensor_on(indices, shape, device, library=spconv, dtype=torch.float64):
    """Random features, which are a leaf, on the given rows."""
    indices = torch.as_tensor(indices).reshape(-1, len(shape) + 1).to(device, torch.int32)
    features = torch.randn(len(indices), CHANNELS, dtype=dtype).to(device).requires_grad_()
    return library.SparseConvTensor(features, indices, list(shape), SAMPLES)


def scene(device, shape=(7, 6), seed=0, **options):
    return tensor_on(random_indices(shape, seed=seed), shape, device, **options)


def with_repeats(indices):
    """The rows, shuffled, with some of them twice and some three times."""
    rows = torch.cat([indices, indices[::2], indices[::6]])
    return rows[torch.randperm(len(rows))]


def layer_for(x, kind, *geometry, library=spconv, **options):
    """The layer whose name starts with `kind`, in the dimension, dtype and device of `x`."""
    make = getattr(library, f"{kind}{len(x.spatial_shape)}d")
    widths = () if "Pool" in kind else (x.features.shape[1], CHANNELS + 1)
    return make(*widths, *geometry, **options).to(x.features)


def on_a_line(values, length, device):
    """One sample with one channel, from {index: feature}."""
    indices = torch.tensor([[0, index] for index in values], dtype=torch.int32, device=device)
    features = torch.tensor([[float(value)] for value in values.values()], device=device)
    return spconv.SparseConvTensor(features.requires_grad_(), indices, [length], 1)


def as_dict(x):
    return dict(zip(x.indices[:, 1].tolist(), x.features[:, 0].tolist(), strict=True))


def with_weight(layer, values, device):
    """The layer with these values in its weight's memory, and a bias of zero."""
    with torch.no_grad():
        layer.weight.copy_(torch.tensor(values).view_as(layer.weight))
        layer.bias.zero_()
    return layer.to(device)


def assert_same_tensor(got, want):
    assert (got.spatial_shape, got.batch_size) == (want.spatial_shape, want.batch_size)
    assert got.indices.tolist() == want.indices.tolist()
    torch.testing.assert_close(got.features, want.features)
