"""What others build against the installed wheel."""

import os
import sys

import pytest

VOXOPS = sys.executable, "-m", "voxops"
ON_BARE_SIM = *VOXOPS, "conformance", "--device", "sim", "--load", "sim_runtime"


def test_the_cpp_example(check_example, against_the_wheel):
    check_example(against_the_wheel)


@pytest.fixture
def backend(run, tmp_path):
    run(*VOXOPS, "new-backend", "acme", tmp_path / "acme")
    return tmp_path / "acme"


def test_a_generated_backend_is_found_by_its_entry_point(backend, run, check_sample_kernel):
    site = backend.with_name("site")
    pip = sys.executable, "-m", "pip", "install", "--no-build-isolation", "--no-deps"
    run(*pip, "--target", site, backend)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    assert f"acme: loaded from {site}" in run(*VOXOPS, "info", PYTHONPATH=path)
    check_sample_kernel(run(*ON_BARE_SIM, PYTHONPATH=path))


def test_a_wrong_kernel_fails_conformance(backend, run, build_project, against_the_wheel):
    kernel = backend / "kernels/voxelize.cpp"
    kernel.write_text(kernel.read_text().replace(".floor()", ".trunc()"))
    build = build_project(backend, against_the_wheel)
    report = run(*ON_BARE_SIM, "--load", build / "acme.so", status=1)
    assert "FAILED dynamic_voxelize/edges_and_non_finite_points" in report
