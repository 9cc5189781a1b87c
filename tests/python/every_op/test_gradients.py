"""Gradients reach the arguments that a sample marks, and equal finite differences."""

import pytest
import torch

from sampled import calls_of, changed, leaves_in, outputs_of, places_in
from voxops._testing import SAMPLES
from workloads import assert_same_bits


def floating_outputs(name, arguments):
    return tuple(x for x in outputs_of(name, arguments) if x.requires_grad)


def differentiable_calls(name, device, dtype):
    """The calls that mark an argument, and give a floating result."""
    return [
        arguments
        for arguments in calls_of(name, device, dtype)
        if leaves_in(arguments) and any(x.is_floating_point() for x in outputs_of(name, arguments))
    ]


DIFFERENTIABLE = [name for name in SAMPLES if differentiable_calls(name, "cpu", torch.float32)]
each_differentiable = pytest.mark.parametrize("name", DIFFERENTIABLE)
each_exact = pytest.mark.parametrize(
    "name", [name for name in DIFFERENTIABLE if torch.float64 in SAMPLES[name].dtypes]
)


def as_function_of_leaves(name, arguments):
    places = [p for p, value in places_in(arguments) if getattr(value, "requires_grad", False)]

    def function(*leaves):
        changes = [(place, lambda _, x=x: x) for place, x in zip(places, leaves, strict=True)]
        return floating_outputs(name, changed(arguments, changes))

    return function


@each_exact
def test_gradcheck(name, device):
    for arguments in differentiable_calls(name, device, torch.float64):
        assert floating_outputs(name, arguments)
        assert torch.autograd.gradcheck(
            as_function_of_leaves(name, arguments), leaves_in(arguments)
        )


@each_exact
def test_gradgradcheck(name, device):
    for arguments in differentiable_calls(name, device, torch.float64):
        function = as_function_of_leaves(name, arguments)
        assert torch.autograd.gradgradcheck(function, leaves_in(arguments), fast_mode=True)


@each_exact
def test_a_differentiable_gradient_is_the_usual_one(name, device):
    for arguments in differentiable_calls(name, device, torch.float64):
        leaves, output = leaves_in(arguments), floating_outputs(name, arguments)[0]
        usual = torch.autograd.grad(output, leaves, output, retain_graph=True)
        torch.testing.assert_close(
            torch.autograd.grad(output, leaves, output, create_graph=True), usual
        )


@each_differentiable
def test_the_gradient_of_a_plain_sum(name, device):
    """Torch passes it as one value with no strides."""
    for arguments in differentiable_calls(name, device, torch.float32):
        leaves, output = leaves_in(arguments), floating_outputs(name, arguments)[0]
        got = torch.autograd.grad(output.sum(), leaves, retain_graph=True)
        assert_same_bits(got, torch.autograd.grad(output, leaves, output.new_ones(output.shape)))
