"""Every operator, with arguments spoilt in every way: an exception or an answer, never a crash."""

import functools
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sampled import calls_of, changed, each_function, outputs_of, places_in, results_of
from voxops._testing import SAMPLES
from workloads import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore")

REFUSALS = (RuntimeError, TypeError, ValueError, AssertionError, IndexError)


def scattered(x, *values):
    choices = torch.tensor(values).to(x.dtype)
    picks = torch.arange(x.numel()).mul(7).remainder(len(values))
    return choices[picks].view(x.shape).to(x.device)


TENSOR_FAULTS = [
    *(
        functools.partial(torch.Tensor.to, dtype=dtype)
        for dtype in (
            torch.bool,
            torch.uint8,
            torch.int32,
            torch.int64,
            torch.half,
            torch.double,
            torch.cfloat,
        )
    ),
    lambda x: x.cpu() if x.device.type != "cpu" else x.to("meta"),
    lambda x: x[None],
    lambda x: x.flatten(),
    lambda x: x.new_zeros(()),
    lambda x: x[:0],
    lambda x: x[..., :0],
    lambda x: x[1:],
    lambda x: x[..., 1:],
    lambda x: torch.cat([x, x]),
    lambda x: x[:1].expand_as(x),
    lambda x: x.flip(0),
    lambda x: x.cpu().to_sparse(),
    lambda x: scattered(x, math.nan, math.inf, 1, -1e30) if x.is_floating_point() else x + 1,
    lambda x: scattered(x, -(2**31), 2**31 - 1, -1, 0, 1000),
    lambda x: None,
]
OTHER_FAULTS = [lambda _, v=v: v for v in (-1, 0, 7, 2**31, 2**62, math.nan, True, "?", [], None)]


@functools.cache
def first_call(name, device):
    return calls_of(name, device)[0]


def faults_for(arguments):
    return [
        (place, fault)
        for place, value in places_in(arguments)
        for fault in (TENSOR_FAULTS if torch.is_tensor(value) else OTHER_FAULTS)
    ]


def survives(name, arguments, changes):
    try:
        for output in outputs_of(name, changed(arguments, changes)):
            if output.requires_grad and output.is_floating_point():
                output.sum().backward(retain_graph=True)
            if not output.is_meta:
                output.cpu()  # A fault on the device shows only at the next wait.
    except REFUSALS as error:
        assert "INTERNAL ASSERT" not in str(error)
        assert "CUDA error" not in str(error)


@each_function
def test_one_fault_at_a_time(name, device):
    arguments = first_call(name, device)
    want = results_of(name, arguments)
    for change in faults_for(arguments):
        survives(name, arguments, [change])
    assert_same_bits(results_of(name, arguments), want)


@settings(max_examples=600)
@given(data=st.data(), name=st.sampled_from(list(SAMPLES)))
def test_several_faults_at_once(data, name, device):
    arguments = first_call(name, device)
    faults = st.sampled_from(faults_for(arguments))
    survives(name, arguments, data.draw(st.lists(faults, max_size=4, unique_by=lambda f: f[0])))
