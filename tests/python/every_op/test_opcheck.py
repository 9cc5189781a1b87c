"""torch's own checks of an operator: its schema, fake rule and autograd registration."""

import pytest
import torch

from sampled import OPERATORS, calls_of
from voxops._testing import SAMPLES


def opcheck(name, arguments, checks):
    # By position, since torch's checks take the device from the first positional tensor.
    operator = SAMPLES[name].function
    values = tuple(arguments.get(a.name, a.default_value) for a in operator._schema.arguments)
    assert set(torch.library.opcheck(operator, values, test_utils=checks).values()) == {"SUCCESS"}


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(n, dtype) for n in OPERATORS if n in SAMPLES for dtype in SAMPLES[n].dtypes],
    ids=str,
)
def test_opcheck(name, dtype, device):
    checks = ["test_schema", "test_faketensor", "test_aot_dispatch_dynamic"]
    if device != "sim":  # Torch has this check for its own devices only.
        checks.append("test_autograd_registration")
    for arguments in calls_of(name, device, dtype):
        opcheck(name, arguments, checks)


@pytest.mark.parametrize("name", OPERATORS)
def test_the_fake_rule_holds_with_no_rows(name, device):
    for arguments in calls_of(name, device, rows=SAMPLES[name].needs_rows):
        opcheck(name, arguments, ["test_faketensor"])
