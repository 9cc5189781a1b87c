import os
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parents[2]


@pytest.fixture(scope="session")
def run():
    """Runs a command without a CUDA build in mind, checks its status and returns its output."""

    def run(*command, status=0, **environment):
        result = subprocess.run(
            [str(word) for word in command],
            env=os.environ | {"TORCH_CUDA_ARCH_LIST": ""} | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout

    return run


@pytest.fixture(scope="session")
def check_example(root, run, tmp_path_factory):
    """Builds examples/cpp against an installed voxops, and checks what it computes."""

    def check(*cmake_options):
        build = tmp_path_factory.mktemp("example")
        run("cmake", "-S", root / "examples/cpp", "-B", build, "-G", "Ninja", *cmake_options)
        run("cmake", "--build", build, "--target", "voxel_means")
        assert "libpython" not in run("ldd", build / "voxel_means")
        assert run(build / "voxel_means").splitlines() == [
            "voxels: [0, 0, 0, 0, 0, 1]",
            "means: [2, 5]",
            "gradient: [0.5, 1, 0.5, 0]",
        ]

    return check


@pytest.fixture(scope="session")
def check_sample_kernel():
    """Checks a conformance report of a generated backend."""

    def check(report):
        tallies = [line.split() for line in report.splitlines() if line.endswith(" unsupported")]
        assert len(tallies) > 5
        for family, passed, _, failed, _, unsupported, _ in tallies[:-1]:
            is_sample = family in ("dynamic_voxelize", "batch_norm")  # The latter needs no kernel.
            assert (passed != "0", failed, unsupported == "0") == (is_sample, "0", is_sample), (
                report
            )

    return check
