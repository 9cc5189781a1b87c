"""Which compiler and which architectures the build chooses. The tools are stand-ins."""

import os

import pytest

KNOWN = "75;80;86;89;90"


def program(path, output):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\nprintf '{output}\\n'\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def cmake(root, run, tmp_path):
    """Runs CMake code after the backend's own, and returns what it printed as one line."""

    def cmake(code, status=0, **environment):
        lines = ["cmake_minimum_required(VERSION 3.25)"]
        lines += [f"include({root}/backends/cuda/{x}.cmake)" for x in ("architectures", "compiler")]
        (tmp_path / "script.cmake").write_text("\n".join([*lines, code]))
        path = f"{tmp_path}/bin:{os.environ['PATH']}"
        output = run(
            "cmake", "-P", tmp_path / "script.cmake", status=status, PATH=path, **environment
        )
        return " ".join(output.split())

    return cmake


def architectures_for(text):
    return f"""voxops_read_capabilities("{text}" capabilities)
        voxops_cuda_architectures("${{capabilities}}" "{KNOWN}" result)
        message("<${{result}}>")"""


@pytest.mark.parametrize(
    ("text", "wanted", "notice"),
    [
        ("8.6 9.0+PTX", "86-real;90a-real;90-virtual", ""),
        ("Ampere;8.0", "80-real;86-real;86-virtual", ""),
        ("7.0;7.5", "75-real", "7.0 is left out"),
        ("Volta", "", "7.0+PTX is left out"),
        ("8.9 12.0", "89-real;90-virtual", "12.0, so it gets PTX"),
        ("native", "86-real;90-virtual", "6.1 is left out"),
        ("", "86-real;90-virtual", "6.1 is left out"),
    ],
)
def test_an_architecture_list_is_read_as_torch_reads_it(text, wanted, notice, cmake, tmp_path):
    program(tmp_path / "bin/nvidia-smi", "8.6\n6.1\n8.6\n12.0")
    output = cmake(architectures_for(text))
    assert output.endswith(f"<{wanted}>") and notice in output


def test_an_unknown_entry_is_named(cmake):
    assert "got 'sm_86'" in cmake(architectures_for("sm_86"), status=1)


@pytest.mark.parametrize(
    ("toolkit", "package", "major", "wanted"),
    [
        ("13.1", "13.0", 13, "toolkit/bin/nvcc> <>"),
        ("12.8", "13.0", 13, "cu13/bin/nvcc> <>"),
        ("12.8", None, 13, "is from CUDA 12.8; set CUDA_HOME to such a CUDA Toolkit, or: pip"),
        ("12.2", None, 12, "is from CUDA 12.2, and the minimum is 12.6"),
    ],
)
def test_the_compiler_suits_torch(toolkit, package, major, wanted, cmake, tmp_path):
    (tmp_path / "torch").mkdir()
    program(tmp_path / "toolkit/bin/nvcc", f"Cuda compilation tools, release {toolkit}, V0")
    if package:
        program(tmp_path / "nvidia/cu13/bin/nvcc", f"Cuda compilation tools, release {package}, V0")
    code = f"""set(VOXOPS_TORCH_DIR {tmp_path}/torch)
        voxops_find_nvcc({major} missing)
        message("<${{CMAKE_CUDA_COMPILER}}> <${{missing}}>")"""
    assert wanted in cmake(code, CUDA_HOME=str(tmp_path / "toolkit"))
