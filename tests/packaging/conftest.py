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
    """Runs a command, checks its status and returns its output. Keywords set the environment.

    It clears TORCH_CUDA_ARCH_LIST, so that a build needs no nvcc unless a test asks for one.
    """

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
def against_the_wheel(run):
    """The CMake option that makes find_package(voxops) find the installed Python package."""
    folder = run(sys.executable, "-m", "voxops", "info", "--cmake-dir").strip()
    return f"-Dvoxops_DIR={folder}"


@pytest.fixture(scope="session")
def build_project(run, tmp_path_factory):
    """Configures and builds a CMake project in a new folder, and returns that folder."""

    def build_project(source, *cmake_options, target="all"):
        build = tmp_path_factory.mktemp(source.name)
        run("cmake", "-S", source, "-B", build, "-G", "Ninja", *cmake_options)
        run("cmake", "--build", build, "--target", target)
        return build

    return build_project


@pytest.fixture(scope="session")
def check_example(root, run, build_project):
    """Builds examples/cpp against an installed voxops, and checks what it computes."""

    def check(*cmake_options):
        build = build_project(root / "examples/cpp", *cmake_options, target="voxel_means")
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
        """Each family's passed, failed and unsupported cases. The last line is their total."""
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
