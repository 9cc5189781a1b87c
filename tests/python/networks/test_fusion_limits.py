"""Fusion never changes what a network computes, whatever its `forward` asks or takes apart."""

import pytest
import torch
from torch import nn

import voxops
from voxops import nn as vnn
from voxops.minkowski.modules.resnet_block import BasicBlock


def stage():
    return nn.Sequential(vnn.Convolution(4, 4, 3), vnn.BatchNorm(4), vnn.ReLU())


def some_input():
    return voxops.SparseTensor(torch.randn(99, 4), torch.randint(4, (99, 4)))


class Parts(nn.Module):
    def __init__(self):
        super().__init__()
        self.stage, self.called, self.block = stage(), stage(), BasicBlock(4, 4, dimension=3)
        self.stages, self.head = nn.ModuleList([stage(), stage()]), nn.Linear(4, 4)
        for norm in self.modules():
            if isinstance(norm, nn.BatchNorm1d):
                nn.init.uniform_(norm.running_mean)


class Flag(Parts):
    def forward(self, x, flag):
        return self.called(x) if flag is True else x


class IsTensor(Parts):
    def forward(self, x, flag):
        y = self.called(x)
        return y * y if torch.is_tensor(y.F) else y


class HasAttribute(Parts):
    def forward(self, x, flag):
        return x if hasattr(x, "offsets") else self.called(x)


class AutocastOff(Parts):
    def forward(self, x, flag):
        y = self.called(x)
        with torch.autocast("cpu", enabled=False):
            return y.with_features(self.head(y.F.float()))


class OptionalSkip(Parts):
    def step(self, x, skip):
        return self.called(x) if skip is None else self.called(x) + skip

    def forward(self, x, flag):
        return self.step(x, {True: None}.get(flag, x))


class Loops(Parts):
    def forward(self, x, flag=True):
        for layer in self.stage:
            x = layer(x) + x
        return self.called(x)


class Indexes(Parts):
    def forward(self, x, flag=True):
        return self.called(self.stage[1:](self.stage[0](x) + x)) * len(self.stage)


class LoopsTwice(Parts):
    def forward(self, x, flag=True):
        for number, layers in enumerate(self.stages):
            for layer in layers:
                x = layer(x) + number
        return self.called(x)


class LooksInside(Parts):
    def forward(self, x, flag=True):
        block = self.block
        return self.called(block.norm1(block.conv1(x)))


def run_each(layers, x):
    for layer in layers:
        x = layer(x) * x
    return x


class HandsOver(Parts):
    def forward(self, x, flag=True):
        return self.called(run_each(self.stage, x))


class CallsEach(Parts):
    def forward(self, x, flag=True):
        for layers in self.stages:
            x = layers(x)
        return self.called(x)


@pytest.mark.parametrize("kind", Parts.__subclasses__(), ids=lambda kind: kind.__name__)
def test_the_fused_network_gives_the_originals_answer(kind):
    network, x = kind().eval(), some_input()
    fused = vnn.fuse_for_inference(network)
    with torch.no_grad():
        torch.testing.assert_close(fused(x, True).F, network(x, True).F)
        with torch.autocast("cpu"):
            assert fused(x, True).dtype == network(x, True).dtype
    assert any(isinstance(part, vnn.FusedConvolution) for part in fused.called.modules())


def test_children_that_are_only_called_are_fused():
    fused = vnn.fuse_for_inference(CallsEach())
    assert not any(isinstance(part, vnn.BatchNorm) for part in fused.modules())


def assert_fusion_changes_nothing(network):
    x, fused = some_input(), vnn.fuse_for_inference(network.eval())
    with torch.no_grad():
        torch.testing.assert_close(fused(x.clone()).F, network(x.clone()).F)


@pytest.mark.parametrize("part", ["", "0", "1", "2"])
def test_a_forward_that_is_assigned_to_an_instance_is_still_called(part):
    network = stage()
    network.get_submodule(part).forward = lambda x: -2 * x
    assert_fusion_changes_nothing(network)


class DoubleInPlace(nn.Module):
    def forward(self, x, factor=2):
        x *= factor
        return x


class WithLayerNamed(nn.Module):
    def __init__(self, name, layer):
        super().__init__()
        self.conv, self.relu, self.name = vnn.Convolution(4, 4, 3), vnn.ReLU(), name
        self.add_module(name, layer)

    def forward(self, x):
        y = self.conv(x)
        other = self._modules[self.name](x)
        return self.relu(y) + other


@pytest.mark.parametrize(
    ("name", "layer"), [("fused_conv", vnn.BatchNorm(4)), ("fused_scale", DoubleInPlace())]
)
def test_a_models_own_layer_may_be_named_like_a_fused_one(name, layer):
    assert_fusion_changes_nothing(WithLayerNamed(name, layer))
