import os
import subprocess
import sys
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
def check_sample_kernel(run):
    """Checks a conformance report of a generated backend against that of no backend at all."""

    def tallies(report):
        lines = [line.split() for line in report.splitlines() if line.endswith(" unsupported")]
        return {family: tuple(map(int, words[::2])) for family, *words in lines[:-1]}

    command = "conformance", "--device", "sim", "--load", "sim_runtime"
    bare = tallies(run(sys.executable, "-m", "voxops", *command))
    passed, _, unsupported = bare["dynamic_voxelize"]
    assert passed == 0 and unsupported > 0
    assert [family for family, (_, failed, _) in bare.items() if failed] == []

    def check(report):
        assert tallies(report) == bare | {"dynamic_voxelize": (unsupported, 0, 0)}, report

    return check
