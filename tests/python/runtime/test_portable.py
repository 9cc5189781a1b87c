"""The portable backend, on the simulated device that has no kernels of its own."""

import pytest

import voxops
from workloads import COMMAND, run_python

pytestmark = pytest.mark.skipif(
    not {"sim", "portable"} <= voxops.backends().keys(), reason="sim or portable is not built"
)

ON_PORTABLE = "--device", "sim", "--load", "portable"


def test_it_passes_every_case():
    *_, summary, status = run_python(COMMAND, "conformance", *ON_PORTABLE, "--strict").splitlines()
    assert summary.endswith(" passed, 0 failed, 0 unsupported")
    assert status == "exit 0"


def test_it_is_never_chosen_silently():
    code = """
import torch, voxops
voxops.load_backend("sim_runtime")
rows = torch.tensor([[3], [3]], device="sim")
try:
    voxops.unique_rows(rows)
except NotImplementedError as error:
    print('load_backend("portable", device="sim")' in str(error))
print(voxops.backends()["portable"].state, voxops.backends()["portable"].slots)
voxops.load_backend("portable", device="sim")
print(voxops.unique_rows(rows).inverse.tolist())
"""
    assert run_python(code).splitlines() == ["True", "on_request ()", "[0, 0]"]


def test_it_fills_exactly_the_required_slots_and_says_so():
    code = """
import voxops
required = {name for name, has_default in voxops._C.impl_has_default().items() if not has_default}
slots = voxops.load_backend("portable", device="sim").slots
print(len(slots), set(slots) == {("sim", name) for name in required})
"""
    assert run_python(code) == "10 True\n"
    table = [line.split() for line in run_python(COMMAND, "info", *ON_PORTABLE).splitlines()]
    header, row = (next(r for r in table if r[:1] == [n]) for n in ("operator", "unique_rows_impl"))
    assert dict(zip(header, row, strict=True))["portable"] == "sim"


@pytest.mark.parametrize("order", [("portable", "sim"), ("sim", "portable")], ids="-".join)
def test_a_vendors_kernel_takes_precedence(order):
    """Only sim's own kernels refuse this many rows, so the error shows whose ran."""
    code = """
import sys, torch, voxops
for name in sys.argv[1:]:
    voxops.load_backend(name, device="sim" if name == "portable" else None)
print(voxops.backends()["portable"].slots)
try:
    voxops.unique_rows(torch.zeros(2**24 + 1, 1, dtype=torch.int32, device="sim"))
except NotImplementedError:
    print("refused")
"""
    assert run_python(code, *order).splitlines() == ["()", "refused"]


def test_the_device_must_be_named_and_known():
    with pytest.raises(RuntimeError, match="device must be given for the portable"):
        voxops.load_backend("portable")
    with pytest.raises(ValueError, match="device must be one that torch knows"):
        voxops.load_backend("portable", device="abacus")
    with pytest.raises(RuntimeError, match="device must not be given for the cpu"):
        voxops.load_backend("cpu", device="cpu")


def test_a_dtype_that_the_device_lacks_is_unsupported():
    report = run_python(COMMAND, "conformance", *ON_PORTABLE, SIM_WITHOUT_FLOAT64="1")
    _, passed, _, failed, _, unsupported, _ = report.splitlines()[-2].split()
    assert int(failed) == 0 < int(unsupported) < int(passed) / 5, report


def test_memory_is_linear_in_the_input():
    """Four times the rows, spread over a vast grid, take under five times the memory."""
    code = """
import sys, torch, voxops
def peak():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
def run(rows):
    points = torch.randn(rows, 4).mul(1000).to("sim").requires_grad_()
    grid = 1.0, [-1e5] * 3 + [1e5] * 3
    voxops.hard_voxelize(points, *grid, 2)
    means = voxops.dynamic_scatter(points, voxops.dynamic_voxelize([points], *grid), "max")
    voxops.pool(voxops.SparseTensor(means.features, means.coords), 3, 1, "max").F.sum().backward()
voxops.load_backend("portable", device="sim")
run(100)
before = peak()
run(int(sys.argv[1]))
print(peak() - before)
"""
    few, many = (int(run_python(code, n, MALLOC_MMAP_THRESHOLD_="65536")) for n in (15_000, 60_000))
    assert 0 < many < 5 * few
