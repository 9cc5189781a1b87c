"""Programs that were written against a release build against today's package, and pass."""

import sys
from pathlib import Path

import pytest

VOXOPS = sys.executable, "-m", "voxops"
RELEASES = Path(__file__).parents[1] / "releases"

# The releases whose backend stands in for a few defaults on any device, and the families of
# conformance cases that reach those. Any other release's backend has all the required kernels.
STAND_INS = {"0.2.0": ["box_overlap", "dense", "points", "regions"]}

CHECK_STAND_IN = """
import sys, voxops
from voxops.__main__ import main
module, *families = sys.argv[1:]
loads = ["--load", "sim_runtime", "--load", module, "--load", "portable"]
command = ["conformance", "--device", "sim", *loads, "--strict", "--only"]
status = max(main([*command, f"{family}/*"]) for family in families)
vendor = voxops.load_backend(module)
assert set(vendor.slots) == {("sim", impl) for impl in vendor.impls} != set(), vendor
sys.exit(status)
"""


def each(program):
    sources = sorted(RELEASES.glob(f"*/{program}"))
    return pytest.mark.parametrize("source", sources, ids=lambda path: path.parent.name)


@pytest.fixture
def built(source, build_project, against_the_wheel):
    return build_project(source, against_the_wheel, "-DCMAKE_CXX_FLAGS=-O1")


@each("cpp_user")
def test_a_cpp_user(built, run):
    assert run(built / "cpp_user") == "every result is right\n"


@each("vendor_backend")
def test_a_vendors_backend(source, built, run):
    if families := STAND_INS.get(source.parent.name):
        report = run(sys.executable, "-c", CHECK_STAND_IN, built / "vendor.so", *families)
    else:
        loads = "--load", "sim_runtime", "--load", built / "vendor.so"
        report = run(*VOXOPS, "conformance", "--device", "sim", *loads, "--strict")
    assert report.endswith(" passed, 0 failed, 0 unsupported\n")
