"""Programs that were written against a release build against today's package, and pass."""

import sys
from pathlib import Path

import pytest

VOXOPS = sys.executable, "-m", "voxops"
RELEASES = Path(__file__).parents[1] / "releases"


def each(program):
    sources = sorted(RELEASES.glob(f"*/{program}"))
    return pytest.mark.parametrize("source", sources, ids=lambda path: path.parent.name)


@pytest.fixture
def built(source, run, tmp_path):
    package = run(*VOXOPS, "info", "--cmake-dir").strip()
    options = f"-Dvoxops_DIR={package}", "-DCMAKE_CXX_FLAGS=-O1"
    run("cmake", "-S", source, "-B", tmp_path, "-G", "Ninja", *options)
    run("cmake", "--build", tmp_path)
    return tmp_path


@each("cpp_user")
def test_a_cpp_user(built, run):
    assert run(built / "cpp_user") == "every result is right\n"


@each("vendor_backend")
def test_a_vendors_backend(built, run):
    loads = "--load", "sim_runtime", "--load", built / "vendor.so"
    report = run(*VOXOPS, "conformance", "--device", "sim", *loads, "--strict")
    assert report.endswith(" passed, 0 failed, 0 unsupported\n")
