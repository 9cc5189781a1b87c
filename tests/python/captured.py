"""Helpers for the tests of voxops.capture."""

import math

import pytest
import torch
from torch import nn
from torch.utils import _pytree as pytree

import voxops
from voxops._capture.padding import Padded
from voxops._capture.run import Run


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *arguments):
        return self.function(*arguments)


def _poison(padding, tensor, is_argument):
    """A step's integers are left alone, since the padding of its tables means something."""
    if tensor.values.is_floating_point():
        tensor.values.copy_(padding.masked(tensor, math.nan))
    elif is_argument:
        tensor.values.copy_(padding.masked(tensor, torch.iinfo(tensor.values.dtype).min))


@pytest.fixture
def poisoned_padding(monkeypatch):
    """Before each step, the padding of its floating arguments becomes NaN, and that of the model's
    integer arguments the least integer. All steps share a stream, since those writes would race."""
    result_of = Run._result_of

    def poisoned(run, step, waits):
        for node in step.all_input_nodes:
            tensor = run._values.get(node)
            if (
                isinstance(tensor, Padded)
                and tensor.padded_axes
                and 0 not in tensor.values.stride()
            ):
                _poison(run.padding, tensor, node in run._program.inputs)
        return result_of(run, step, waits)

    monkeypatch.setattr(Run, "_result_of", poisoned)
    monkeypatch.setattr("voxops._capture.run.assign_lanes", lambda steps: dict.fromkeys(steps, 0))


def captured_strictly(model, *examples):
    """A capture that lists, in `eager_calls`, the arguments of each call that runs eagerly."""
    captured = voxops.capture(model, list(examples))
    captured.eager_calls = []
    captured._model.register_forward_pre_hook(lambda _, given: captured.eager_calls.append(given))
    return captured


def check_scenes(model, example, scenes, **tolerances):
    """The model is captured, and gives eager's results on the scenes without running eagerly."""
    captured = captured_strictly(model.eval(), example)
    for arguments in scenes:
        with torch.no_grad():
            wanted = model(*pytree.tree_map_only(torch.Tensor, torch.clone, arguments))
        torch.testing.assert_close(captured(*arguments), wanted, equal_nan=True, **tolerances)
    assert not captured.eager_calls
    return captured
