"""`SparseSequential`, the tables, and the modules that take either kind of tensor."""

from collections import OrderedDict

import pytest
import torch
from grids import CHANNELS, scene, tensor_on
from torch import nn

import voxops.spconv as spconv


def names_in(container):
    return [name for name, _ in container.named_children()]


def test_children_are_numbered_or_named():
    layers = [nn.Tanh() for _ in range(4)]
    chain = spconv.SparseSequential(layers[0], named=layers[1])
    chain.add(layers[2])
    chain.add(layers[3], "last")
    assert names_in(chain) == ["0", "named", "2", "last"]
    assert [chain[place] for place in range(-len(chain), len(chain))] == layers * 2
    assert names_in(spconv.SparseSequential(OrderedDict(b=layers[0], a=layers[1]))) == ["b", "a"]
    with pytest.raises(IndexError):
        chain[4]


class Negated(nn.Tanh, spconv.SparseModule):
    """`SparseModule` as a mixin, which is how residual blocks use it."""

    def forward(self, x):
        return x.minus()


def test_sparse_modules_get_the_tensor_and_others_its_features(device):
    x = scene(device)
    features = x.features
    y = spconv.SparseSequential(nn.Sigmoid(), Negated(), spconv.Identity())(x)
    torch.testing.assert_close((y.features, y.indices), (-features.sigmoid(), x.indices))
    assert x.features is features


def test_other_values_pass_as_they_are(device):
    x = scene(device)
    flat = spconv.SparseSequential(spconv.ToDense(), nn.Flatten(), spconv.SparseReLU())(x)
    assert torch.equal(flat, x.dense().flatten(1).relu())


@pytest.mark.parametrize("training", [False, True])
def test_plain_modules_also_run_on_no_rows(training, device):
    x = tensor_on([], (7, 6), device)
    chain = spconv.SparseSequential(
        spconv.SparseConv2d(CHANNELS, 4, 3, 2), nn.BatchNorm1d(4), nn.ReLU(), nn.Linear(4, 5)
    )
    with torch.set_grad_enabled(training):
        assert chain.to(x.features).train(training)(x).features.shape == (0, 5)
    assert chain[1].running_var.tolist() == [1] * 4


@pytest.mark.parametrize(
    ("ours", "torchs"),
    [
        (spconv.SparseBatchNorm, nn.BatchNorm1d),
        (spconv.SparseReLU, nn.ReLU),
        (spconv.SparseIdentity, nn.Identity),
    ],
)
def test_modules_that_take_either_kind_of_tensor(ours, torchs, device):
    x, widths = scene(device), [CHANNELS] if torchs is nn.BatchNorm1d else []
    layer, plain = ours(*widths).to(x.features), torchs(*widths).to(x.features)
    assert isinstance(layer, torchs)
    for got in (layer(x).features, layer(x.features), spconv.SparseSequential(layer)(x).features):
        torch.testing.assert_close(got, plain(x.features))
    torch.testing.assert_close(layer.state_dict(), plain.state_dict())


def test_which_modules_are_sparse():
    sparse = [Negated(), spconv.SparseBatchNorm(1), spconv.SparseReLU(), spconv.SparseSequential()]
    assert all(map(spconv.modules.is_spconv_module, sparse))
    assert not any(map(spconv.modules.is_spconv_module, [nn.ReLU(), spconv.Identity()]))


def test_tables(device):
    x = scene(device)
    keyed = spconv.SubMConv2d(CHANNELS, 5, 3, indice_key="same").to(x.features)
    branches = spconv.ConcatTable().add(keyed).add(spconv.Identity())
    joined = spconv.SparseSequential(branches, spconv.JoinTable())(x)
    total = spconv.AddTable()([x, x.minus(), x.replace_feature(2 * x.features)])
    torch.testing.assert_close(joined.features, torch.cat([keyed(x).features, x.features], 1))
    torch.testing.assert_close(total.features, 2 * x.features)
    assert joined.indices.tolist() == total.indices.tolist() == x.indices.tolist()
    assert list(joined.indice_dict) == ["same"]


@pytest.mark.parametrize("table", [spconv.AddTable, spconv.JoinTable])
def test_a_table_of_one_tensor(table, device):
    x = scene(device)
    assert torch.equal(table()([x]).features, x.features)
