"""Pickles, copies, and the patches through which frameworks load older checkpoints."""

import copy
import io
import pickle

import pytest
import torch
from grid_references import Keyed, checked
from grids import (
    CHANNELS,
    assert_same_tensor,
    layer_for,
    random_indices,
    scene,
    tensor_on,
    with_repeats,
)
from torch import nn

import voxops.spconv as spconv


def pickled(value):
    return pickle.loads(pickle.dumps(value))


def saved_as_weights(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def network(x):
    return spconv.SparseSequential(
        spconv.SubMConv2d(CHANNELS, 4, 3, indice_key="same", algo=spconv.ConvAlgo.Native),
        nn.BatchNorm1d(4),
        spconv.SparseConv2d(4, 5, (3, 2), 2, 1, indice_key="down"),
        spconv.SparseMaxPool2d(3, 1, 1),
        spconv.SparseConvTranspose2d(5, 2, 2, 2),
    ).to(x.features)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_layers_that_have_run(duplicate, device):
    x = scene(device)
    model = network(x)
    want = model(x)
    assert_same_tensor(duplicate(model)(x), want)


@pytest.mark.parametrize("repeats", [False, True], ids=["distinct", "repeats"])
@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, copy.copy, saved_as_weights])
def test_a_tensor_keeps_its_keys(duplicate, repeats, device):
    indices = random_indices((7, 6))
    x = tensor_on(with_repeats(indices) if repeats else indices, (7, 6), device)
    with torch.no_grad():
        x = layer_for(x, "SubMConv", 3, indice_key="same")(x)
        down = layer_for(x, "SparseConv", 3, 2, 1, indice_key="down")
        original = down(x)
    y = duplicate(original)
    assert_same_tensor(y, original)
    back = checked(layer_for(y, "SparseInverseConv", 3, "down"), y, Keyed(down, x))
    checked(layer_for(back, "SubMConv", 3, indice_key="same"), back)


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy, saved_as_weights])
@pytest.mark.parametrize("edit_first", [False, True])
def test_an_edit_is_noticed_across_a_copy(duplicate, edit_first, device):
    x = scene(device)
    layer = layer_for(x, "SubMConv", 3, indice_key="same")
    x = layer(x).replace_feature(x.features)
    x = x if edit_first else duplicate(x)
    x.indices[:, 1] *= -1
    checked(layer, duplicate(x) if edit_first else x)


def test_the_version_and_the_constants_suit_their_readers(monkeypatch):
    assert spconv.__version__ >= "2.0.0"
    assert float(spconv.__version__[2:]) >= 2.2
    monkeypatch.setattr(spconv.constants, "SPCONV_USE_DIRECT_TABLE", False)
    assert spconv.ops.__name__ == "voxops.spconv.ops"


def test_the_generators_of_the_first_spconv_are_absent():
    """OpenPCDet tells the versions apart by them."""
    assert not {"VoxelGenerator", "VoxelGeneratorV2"} & set(dir(spconv.utils))


def in_the_old_layout(model):
    """A checkpoint without versions, whose convolutions are [k1..kD, in, out]."""
    return {k: v.movedim(0, -1) if v.dim() == 4 else v for k, v in model.state_dict().items()}


def test_nothing_is_converted_unasked():
    model = network(scene("cpu"))
    with pytest.raises(RuntimeError, match="size mismatch"):
        model.load_state_dict(in_the_old_layout(model))


def test_a_patch_that_converts_by_version(monkeypatch, device):
    def load(module, state, prefix, metadata, *others):
        if metadata.get("version") != 2 and f"{prefix}weight" in state:
            state[f"{prefix}weight"] = state[f"{prefix}weight"].movedim(-1, 0)
        nn.Module._load_from_state_dict(module, state, prefix, metadata, *others)

    monkeypatch.setattr(spconv.SparseModule, "_version", 2)
    monkeypatch.setattr(spconv.SparseModule, "_load_from_state_dict", load)
    x = scene(device)
    trained = network(x)
    for checkpoint in (trained.state_dict(), in_the_old_layout(trained)):
        model = network(x)
        model.load_state_dict(checkpoint)
        assert_same_tensor(model(x), trained(x))


def test_a_patch_that_saves_the_old_layout(monkeypatch):
    def save(module, state, prefix, keep_vars):
        nn.Module._save_to_state_dict(module, state, prefix, keep_vars)
        if f"{prefix}weight" in state:
            state[f"{prefix}weight"] = state[f"{prefix}weight"].movedim(0, -1)

    model = network(scene("cpu"))
    want = in_the_old_layout(model)
    monkeypatch.setattr(spconv.SparseModule, "_save_to_state_dict", save)
    torch.testing.assert_close(dict(model.state_dict()), want)


def test_a_weight_that_was_assigned_with_strides(device):
    x = scene(device)
    for size in (1, 3):
        layer = layer_for(x, "SubMConv", size)
        want = layer(x)
        strided = layer.weight.detach().movedim(0, -1).contiguous().movedim(-1, 0)
        layer.load_state_dict({"weight": strided, "bias": layer.bias}, assign=True)
        assert_same_tensor(layer(x), want)
