"""Autocast casts down the arguments that an operator names, and changes nothing else."""

import pytest
import torch

from sampled import calls_of, copied, each_function, gradients_of, outputs_of
from voxops._testing import SAMPLES
from workloads import assert_same_bits


@each_function
@pytest.mark.parametrize("low", [torch.float16, torch.bfloat16], ids=str)
def test_it_equals_casting_by_hand(name, low, device):
    for arguments in calls_of(name, device):
        automatic, by_hand = copied(arguments), copied(arguments)
        with torch.autocast(device, low):
            got = outputs_of(name, automatic)
        lowered = [key for key in SAMPLES[name].lowered if by_hand.get(key) is not None]
        want = outputs_of(name, by_hand | {key: by_hand[key].to(low) for key in lowered})
        assert_same_bits(got, want)
        assert_same_bits(gradients_of(got, automatic), gradients_of(want, by_hand))
