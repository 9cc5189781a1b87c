"""Bad input names its argument, and leaves the device working."""

import math

import numpy as np
import pytest
import torch

import voxops

BOX = (0, 0, 0, 4, 4, 4)

BAD_CALLS = [
    ("rows must be int32 or int64", lambda p, c: voxops.unique_rows(p)),
    ("rows must be 2-dimensional", lambda p, c: voxops.unique_rows(c[0])),
    ("rows must have at least 1 column", lambda p, c: voxops.unique_rows(c[:, :0])),
    ("rows must have at most", lambda p, c: voxops.unique_rows(c[:1].expand(2**31, 3))),
    ("rows must be a dense", lambda p, c: voxops.unique_rows(c.cpu().to_sparse())),
    ("rows must be a tensor or", lambda p, c: voxops.unique_rows([[1, 2]])),
    ("rows must hold numbers", lambda p, c: voxops.unique_rows(np.array([["a"]]))),
    ("points must be float16", lambda p, c: voxops.quantize(p > 0)),
    ("points must have at most 64", lambda p, c: voxops.quantize(p.repeat(1, 30))),
    ("voxel_size must be positive", lambda p, c: voxops.quantize(p, 0)),
    ("voxel_size must be positive", lambda p, c: voxops.quantize(p, 1e-60)),
    ("voxel_size must be positive", lambda p, c: voxops.quantize(c, math.nan)),
    ("voxel_size must hold 1 or 3", lambda p, c: voxops.quantize(p, [1, 1])),
    ("voxel_size must be a number", lambda p, c: voxops.quantize(p, None)),
    ("voxel_size must be a number", lambda p, c: voxops.quantize(p, "123")),
    ("features must have as many rows", lambda p, c: voxops.quantize(p, features=p[:2])),
    ("features must be float16", lambda p, c: voxops.quantize(p, features=c, reduce="sum")),
    ("reduce must be 'first'", lambda p, c: voxops.quantize(p, features=p, reduce="min")),
    ("labels must have as many rows", lambda p, c: voxops.quantize(p, labels=c[:2, 0])),
    ("labels must be signed integers", lambda p, c: voxops.quantize(p, labels=p[:, 0])),
    ("ignore_label must fit", lambda p, c: voxops.quantize(p, labels=c[:, 0].byte())),
    ("coord_dtype must be", lambda p, c: voxops.quantize(p, coord_dtype=torch.int16)),
    ("points must have at least 3", lambda p, c: voxops.dynamic_voxelize(p[:, :2], 1, BOX)),
    ("points must be float16", lambda p, c: voxops.dynamic_voxelize(c, 1, BOX)),
    ("points must hold one or more", lambda p, c: voxops.dynamic_voxelize([], 1, BOX)),
    ("points must hold one or more", lambda p, c: voxops.dynamic_voxelize([p, p.half()], 1, BOX)),
    ("voxel_size must be positive", lambda p, c: voxops.dynamic_voxelize(p, [1, 0, 1], BOX)),
    ("voxel_size must hold 1 or 3", lambda p, c: voxops.dynamic_voxelize(p, [1, 1], BOX)),
    ("point range must hold", lambda p, c: voxops.dynamic_voxelize(p, 1, 4.0)),
    ("point range must be finite", lambda p, c: voxops.dynamic_voxelize(p, 1, BOX[::-1])),
    ("cells on each axis", lambda p, c: voxops.dynamic_voxelize(p, 1e-10, BOX)),
    ("cells on each axis", lambda p, c: voxops.dynamic_voxelize(p, 9, BOX)),
    ("coord_dtype", lambda p, c: voxops.dynamic_voxelize(p, 1, BOX, coord_dtype=torch.half)),
    ("sample_sizes", lambda p, c: torch.ops.voxops.dynamic_voxelize(p, [1], BOX, [1, 1])),
    ("sample_sizes", lambda p, c: torch.ops.voxops.dynamic_voxelize(p, [1], BOX, [-1, 4])),
    ("max_points must be", lambda p, c: voxops.hard_voxelize(p, 1, BOX, 0)),
    ("lower max_points", lambda p, c: voxops.hard_voxelize(p, 1, BOX, 2**30)),
    ("max_voxels must not", lambda p, c: voxops.hard_voxelize(p, 1, BOX, 1, -2)),
    ("coords must be int32", lambda p, c: voxops.group_points(p)),
    ("coords must be int32", lambda p, c: voxops.dynamic_scatter(p, p)),
    ("features must have as many rows", lambda p, c: voxops.dynamic_scatter(p[:2], c)),
    ("features must be float16", lambda p, c: voxops.dynamic_scatter(c, c)),
    ("features must be 2-dimensional", lambda p, c: voxops.dynamic_scatter(p[:, 0], c)),
    ("reduce must be .* got 'min'", lambda p, c: voxops.dynamic_scatter(p, c, "min")),
    ("features must have as", lambda p, c: voxops.dynamic_scatter(p[:2], voxops.group_points(c))),
]


@pytest.mark.parametrize(("message", "call"), BAD_CALLS)
def test_bad_input(message, call, device):
    coords = torch.tensor([[0, 0, 0], [1, 2, 3], [0, 0, 0]], dtype=torch.int32, device=device)
    with pytest.raises((RuntimeError, TypeError, ValueError), match=message):
        call(coords.float(), coords)
    assert voxops.unique_rows(coords).inverse.tolist() == [0, 1, 0]


def test_mixed_devices(cuda):
    features, coords = torch.ones(2, 1), torch.ones(2, 1, dtype=torch.int32, device=cuda)
    with pytest.raises(RuntimeError, match="features must be on the same device as coords"):
        voxops.dynamic_scatter(features, coords)
    with pytest.raises(RuntimeError, match="features must be on the same device as points"):
        voxops.quantize(coords, features=features)


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_a_forward_derivative_raises():
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="jvp"):
        dual = torch.autograd.forward_ad.make_dual(torch.ones(2, 1), torch.ones(2, 1))
        voxops.dynamic_scatter(dual, torch.zeros(2, 1).int())
