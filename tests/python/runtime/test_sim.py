"""The simulated accelerator, always in a process of its own: it takes torch's one custom slot."""

from pathlib import Path

import pytest

import voxops
from workloads import COMMAND, run_python

pytestmark = pytest.mark.skipif("sim" not in voxops.backends(), reason="sim is not built")


def test_it_loads_only_on_request():
    code = """
import torch, voxops
print(voxops.backends()["sim"].state, hasattr(torch, "sim"))
print(voxops.load_backend("sim").state, voxops.load_backend("sim").state)
print(torch.accelerator.current_accelerator(), torch.accelerator.device_count())
"""
    assert run_python(code).split() == ["on_request", "False", "loaded", "loaded", "sim", "2"]


def test_it_has_exactly_the_required_kernels():
    code = """
import voxops
required = {name for name, has_default in voxops._C.impl_has_default().items() if not has_default}
print(set(voxops.load_backend("sim").impls) == required)
"""
    assert run_python(code) == "True\n"


def test_the_conformance_command():
    *_, summary, status = run_python(COMMAND, "conformance", "--device", "sim:1").splitlines()
    assert summary.startswith("sim:1: ")
    assert summary.endswith(" passed, 0 failed, 0 unsupported")
    assert status == "exit 0"


@pytest.mark.parametrize("backend", [[], ["--portable"]], ids=["own", "portable"])
@pytest.mark.parametrize("area", ["every_op", "ops", "sparse", "compat", "spconv"])
def test_the_tests_that_take_any_device(area, backend):
    tests = Path(__file__).parents[1] / area
    # The conformance cases run through their command, and opcheck's other dtypes on the CPU.
    # The bounds on memory and time are those of our CPU and CUDA kernels, and of their allocators.
    chosen = "sim and not (test_case or test_resources or opcheck and (float16 or float64))"
    code = "import sys, pytest; sys.exit(pytest.main(sys.argv[1:]))"
    options = "--device=sim", *backend, "-k", chosen, "-q", "-p", "no:cacheprovider"
    assert " passed" in run_python(code, tests, *options)


def test_the_bare_runtime_answers_for_no_operator():
    arguments = "conformance", "--device", "sim", "--load", "sim_runtime", "--only", "unique_rows/*"
    output = run_python(COMMAND, *arguments)
    assert "unique_rows_impl: implementation for device sim:0 not found" in output
    assert 'call load_backend("sim")' in output
    assert "sim:0: 0 passed, 0 failed" in output
    assert output.endswith("exit 1\n")


def test_a_taken_slot_gives_a_message():
    code = """
import torch, voxops
torch.utils.rename_privateuse1_backend("npu")
try:
    voxops.load_backend("sim")
except RuntimeError as error:
    print(error)
print(voxops.backends()["sim"].state, voxops.quantize(torch.ones(1, 1)).coords.item())
"""
    output = run_python(code)
    assert "npu has taken it" in output
    assert output.endswith("failed 1\n")
