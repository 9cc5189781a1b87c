"""Inputs may be empty, strided or unaligned, and are never changed."""

import torch

from sampled import (
    calls_of,
    changed,
    copied,
    each_function,
    gradients_of,
    outputs_of,
    places_in,
    results_of,
    tensors_in,
)
from voxops._testing import SAMPLES
from workloads import assert_same_bits

SAME_VALUES = {
    "strided": lambda x: torch.stack([x, x], -1)[..., 0],
    "unaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "axes reversed in memory": lambda x: (
        x.permute(axes := tuple(range(x.dim()))[::-1]).contiguous().permute(axes)
    ),
}


@each_function
def test_the_layout_changes_nothing(name, device):
    for arguments in calls_of(name, device):
        want = results_of(name, arguments)
        for place, value in places_in(arguments):
            if torch.is_tensor(value):
                for change in SAME_VALUES.values():
                    laid_out = changed(arguments, [(place, change)])
                    outputs = outputs_of(name, laid_out)
                    torch.testing.assert_close(outputs + gradients_of(outputs, laid_out), want)


@each_function
def test_no_rows(name, device):
    """The results have their usual ranks and dtypes, and nothing is divided by the count of 0."""
    empty = calls_of(name, device, rows=SAMPLES[name].needs_rows)
    for few, usual in zip(empty, calls_of(name, device), strict=True):
        got, want = results_of(name, few), results_of(name, usual)
        assert [(x.dim(), x.dtype) for x in got] == [(x.dim(), x.dtype) for x in want]
        assert all(x.cpu().isfinite().all() for x in got)


@each_function
def test_the_arguments_stay_as_they_were(name, device):
    for arguments in calls_of(name, device):
        given = copied(arguments)
        gradients_of(outputs_of(name, given), given)
        for key in arguments.keys() - set(SAMPLES[name].filled):
            assert_same_bits(tensors_in(given[key]), tensors_in(arguments[key]))
