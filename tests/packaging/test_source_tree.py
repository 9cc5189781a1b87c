"""Backends come and go as directories. The tests share one copy of the tree, built unoptimised."""

import shutil
import sys

import pytest


@pytest.fixture(scope="module")
def tree(root, tmp_path_factory):
    tree = tmp_path_factory.mktemp("tree")
    for name in ("registry", "ops", "backends", "bindings", "cmake", "tests", "benchmarks"):
        shutil.copytree(root / name, tree / name)
    shutil.copy(root / "CMakeLists.txt", tree)
    return tree


@pytest.fixture(scope="module")
def build(tree, run):
    """Builds the tree as it now is, and returns the names of its backends."""

    def build():
        configure = "cmake", "-S", tree, "-B", tree / "build", "-G", "Ninja"
        options = "-DCMAKE_BUILD_TYPE=None", f"-DPython_EXECUTABLE={sys.executable}"
        run(*configure, *options, "-DVOXOPS_BUILD_TESTS=ON")  # Their CMake code must cope too.
        run(*configure, *options, "-DVOXOPS_BUILD_TESTS=OFF")
        run("cmake", "--build", tree / "build")
        modules = (tree / "build/lib/voxops-backends").rglob("*.*")
        return {module.stem for module in modules} - {"sim_runtime"}

    return build


def test_cmake_install_serves_a_program_with_no_python(tree, build, run, check_example):
    build()
    run("cmake", "--install", tree / "build", "--prefix", tree / "prefix")
    moved = (tree / "prefix").rename(tree / "moved")
    check_example(f"-DCMAKE_PREFIX_PATH={moved}", "-DCMAKE_DISABLE_FIND_PACKAGE_Python=ON")


def test_a_generated_backend_builds_in_the_tree(tree, build, run, check_sample_kernel):
    voxops = sys.executable, "-m", "voxops"
    run(*voxops, "new-backend", "acme", tree / "backends/acme")
    assert "acme" in build()
    run("cmake", "--install", tree / "build", "--prefix", tree / "prefix")
    module = tree / "prefix/lib/voxops-backends/on_request/acme.so"
    loads = "--load", "sim_runtime", "--load", module
    check_sample_kernel(run(*voxops, "conformance", "--device", "sim", *loads))


@pytest.mark.parametrize("name", ["cuda", "sim", "cpu", "portable"])
def test_the_tree_builds_without_any_one_backend(name, tree, build):
    everything = build()
    aside = (tree / "backends" / name).rename(tree / name)
    try:
        assert build() == everything - {name} != everything
    finally:
        aside.rename(tree / "backends" / name)


def test_an_architecture_list_without_nvcc_fails_the_build(tree, run, tmp_path):
    options = f"-DPython_EXECUTABLE={sys.executable}", f"-DCMAKE_FIND_ROOT_PATH={tmp_path}"
    (tmp_path / "hide.cmake").write_text("set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM ONLY)")
    options += (f"-DCMAKE_PROJECT_INCLUDE={tmp_path}/hide.cmake",)
    output = run(
        "cmake", "-S", tree, "-B", tmp_path, *options, status=1, TORCH_CUDA_ARCH_LIST="9.0"
    )
    assert "which needs nvcc" in " ".join(output.split())
