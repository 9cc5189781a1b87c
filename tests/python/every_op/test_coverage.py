"""An operator with no samples would escape every check in this folder."""

import pytest

import voxops
from sampled import OPERATORS
from voxops._testing import SAMPLES

NOT_OPERATORS = {"backends", "capture", "compile", "export", "install", "load_backend"}
FUNCTIONS = {name for name in voxops.__all__ if name.islower() and callable(getattr(voxops, name))}


@pytest.mark.parametrize("name", [*OPERATORS, *sorted(FUNCTIONS - NOT_OPERATORS)])
def test_it_has_samples(name):
    assert name in SAMPLES, f"give {name} samples in voxops/_testing/families"
