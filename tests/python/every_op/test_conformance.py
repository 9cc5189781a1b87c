import pytest

from voxops._testing import CASES, Trial


@pytest.mark.parametrize("name", CASES)
def test_case(name, device):
    CASES[name](Trial(name, device))
