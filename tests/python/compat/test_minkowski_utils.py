"""voxops.minkowski.utils: MinkowskiEngine's signatures and result types, without its defects."""

import itertools
import math

import numpy as np
import pytest
import torch

from voxops.minkowski import utils

KINDS = pytest.mark.parametrize("kind", [np.asarray, torch.as_tensor], ids=["numpy", "torch"])
ROWS = np.array([[0], [0], [1], [1]], np.int32)


def described(results):
    return [(str(result.dtype), result.tolist()) for result in results]


@KINDS
def test_quantize_and_label_conflicts(kind):
    dtype = "int32" if kind is np.asarray else "torch.int64"
    maps = [(dtype, [0, 2]), (dtype, [0, 0, 1, 1])]
    assert described(utils.quantization.quantize(kind(ROWS))) == maps
    labelled = utils.quantization.quantize_label(kind(ROWS), kind(np.int32([7, 7, 1, 2])), -100)
    assert described(labelled) == [*maps, (dtype, [7, -100])]


def test_quantize_truncates_tensors_and_refuses_float_arrays():
    assert utils.quantization.quantize(torch.tensor([[-0.5], [0.5]]))[1].tolist() == [0, 0]
    with pytest.raises(TypeError, match="coords"):
        utils.quantization.quantize(np.zeros((2, 1)))


@KINDS
@pytest.mark.parametrize("flags", [*itertools.product([0, 1], [0, 1], [0, 1, 2], [0, 1])], ids=str)
def test_sparse_quantize_options(kind, flags):
    with_features, with_labels, maps, maps_only = flags
    got = utils.sparse_quantize(
        kind(np.float32([[-0.5], [-0.1], [3.9], [2.0]])),
        kind(np.float32([[1], [2], [3], [4]])) if with_features else None,
        kind(np.int32([7, 7, 1, 2])) if with_labels else None,
        255,
        return_index=np.bool_(maps >= 1),
        return_inverse=maps == 2,
        return_maps_only=bool(maps_only),
        quantization_size=2,
    )
    arrays = with_labels and kind is np.asarray
    narrow, wide = ("int32", "int32") if arrays else ("torch.int32", "torch.int64")
    real = "float32" if kind is np.asarray else "torch.float32"
    all_maps = [(wide, [0, 2]), (wide, [0, 0, 1, 1])]
    want = [(narrow, [[-1], [1]])] + [(real, [[1], [3]])] * with_features
    want += [(wide, [7, 255])] * with_labels + all_maps[:maps]
    if maps_only and not with_labels:
        want = all_maps[: max(maps, 1)]
    assert isinstance(got, tuple) == (len(want) > 1)
    assert described(got if len(want) > 1 else [got]) == want


def test_sparse_quantize_keeps_the_row_axis_and_reads_strides():
    assert utils.sparse_quantize(np.zeros((3, 2)), np.ones((3, 5)))[1].shape == (1, 5)
    rows = torch.tensor([[1, 1, 2], [5, 5, 5]], dtype=torch.int32).T
    voxels, labels = utils.sparse_quantize(rows, labels=torch.arange(6).int()[::2])
    assert (voxels.tolist(), labels.tolist()) == ([[1, 5], [2, 5]], [-100, 4])


def test_sparse_quantize_runs_on_the_given_device(device):
    voxels, features = utils.sparse_quantize(ROWS, np.arange(4), device=torch.device(device))
    assert (voxels.device.type, features.tolist()) == (device, [0, 2])


@pytest.mark.parametrize(
    ("error", "message", "arguments"),
    [
        (AssertionError, "return_index", {"return_inverse": True, "return_maps_only": True}),
        (TypeError, "quantization_size", {"quantization_size": torch.tensor(2.0)}),
        (ValueError, "features", {"features": np.ones(3)}),
        (ValueError, "labels", {"labels": np.full(4, 2**40)}),
        (RuntimeError, "labels", {"labels": np.ones(3, int)}),
        (RuntimeError, "fit in int32", {"quantization_size": 1e-10}),
    ],
)
def test_sparse_quantize_refuses(error, message, arguments):
    with pytest.raises(error, match=message):
        utils.sparse_quantize(ROWS, **arguments)


def test_unique_coordinate_map(device):
    maps = utils.unique_coordinate_map(torch.tensor(ROWS, device=device), 2)
    assert described(maps) == [("torch.int64", [0, 2]), ("torch.int64", [0, 0, 1, 1])]


def test_batched_coordinates(device):
    clouds = [np.array([[-0.5], [-0.5]]), torch.zeros(0, 1), torch.tensor([[16777217]])]
    batch = utils.batched_coordinates(clouds, device=device)
    assert batch.device.type == device
    assert described([batch]) == [("torch.int32", [[0, -1], [0, -1], [2, 16777217]])]
    assert utils.batched_coordinates(clouds[:1], torch.float32).tolist() == [[0, -0.5]] * 2
    with pytest.raises(AssertionError, match="dtype"):
        utils.batched_coordinates(clouds, torch.int64)
    for value in (math.nan, 3e9):
        with pytest.raises(ValueError, match="coords"):
            utils.batched_coordinates([np.array([[value]])])


def test_collation(caplog):
    samples = [(np.zeros((n, 2)), np.ones((n, 1), np.float16), n) for n in (2, 3, 1)]
    coords, feats, labels = utils.batch_sparse_collate(samples)
    assert coords[:, 0].tolist() == [0, 0, 1, 1, 1, 2]
    assert (feats.dtype, feats.shape, labels) == (torch.float16, (6, 1), [2, 3, 1])
    assert len(utils.batch_sparse_collate([sample[:2] for sample in samples])) == 2
    assert utils.SparseCollation(5)(samples)[2] == [2, 3]
    assert "keeping 2 of 3" in caplog.text
    with pytest.raises(AssertionError, match="limit_numpoints"):
        utils.SparseCollation(1)(samples)
    with pytest.raises(AssertionError, match="feats"):
        utils.sparse_collate([np.zeros((3, 2))], [np.zeros((2, 1))])
