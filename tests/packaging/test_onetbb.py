"""Another library's oneTBB may share the process, and the package ships none."""

import platform
import sys
from importlib import metadata
from pathlib import Path

import pytest

LOAD_THEIRS = "import ctypes, sys; theirs = ctypes.CDLL(sys.argv[1], ctypes.RTLD_GLOBAL)"
RUN_OURS = """
import torch, voxops
torch.set_num_threads(4)
print(len(voxops.unique_rows(torch.arange(900_000)[:, None] % 1000).index))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="PyPI has oneTBB for x86-64 only")
@pytest.mark.parametrize("version", ["2021.6.0", "2021.13.1"])
def test_an_older_library_before_or_after_ours(version, run, tmp_path):
    """Open3D brings one, under the same name."""
    pip = sys.executable, "-m", "pip", "install", "--no-deps", "--ignore-installed"
    run(*pip, "--prefix", tmp_path, f"tbb=={version}")
    for steps in ([LOAD_THEIRS, RUN_OURS], [RUN_OURS, LOAD_THEIRS]):
        code = "\n".join([*steps, RUN_OURS])
        output = run(sys.executable, "-c", code, tmp_path / "lib/libtbb.so.12")
        assert output.split() == ["1000", "1000"]


def test_the_package_holds_only_its_own_binaries_and_names_its_licences(root):
    package = metadata.distribution("voxops")
    binaries = {file.name.partition(".")[0] for file in package.files if ".so" in file.suffixes}
    backends = {path.name for path in (root / "backends").iterdir()}
    assert binaries <= {"_C", "libvoxops", "sim_runtime", "libtorch_sim", "libsimsdk", *backends}
    texts = {Path(name).name for name in package.metadata.get_all("License-File")}
    assert texts == {"LICENSE", *(path.name for path in (root / "licenses").iterdir())}
    assert package.metadata["License-Expression"].startswith("MIT AND ")


def test_a_system_library_that_is_too_old_is_passed_over(root, run, tmp_path):
    old = tmp_path / "lib/cmake/TBB"
    old.mkdir(parents=True)
    (old / "TBBConfig.cmake").write_text('message(FATAL_ERROR "2021.5 was chosen")')
    (old / "TBBConfigVersion.cmake").write_text(
        "set(PACKAGE_VERSION 2021.5.0)\n"
        'if(NOT PACKAGE_VERSION VERSION_LESS "${PACKAGE_FIND_VERSION}")\n'
        "  set(PACKAGE_VERSION_COMPATIBLE TRUE)\n"
        "endif()\n"
    )
    options = f"-DPython_EXECUTABLE={sys.executable}", f"-DCMAKE_PREFIX_PATH={tmp_path}"
    output = run("cmake", "-S", root, "-B", tmp_path / "build", *options)
    assert "voxops: oneTBB" in output
    assert "2021.5" not in output
