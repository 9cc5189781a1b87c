"""Finding backends, and saying why one is absent."""

import shutil
from pathlib import Path

import pytest
import torch

import voxops
from voxops.__main__ import main
from workloads import run_python


def test_every_backend_is_loaded_or_says_why_not():
    backends = voxops.backends()
    assert backends["cpu"].loaded
    assert "unique_rows_impl" in backends["cpu"].impls
    assert all(backend.loaded != bool(backend.reason) for backend in backends.values())
    assert voxops.load_backend(Path(backends["cpu"].path)) == backends["cpu"]
    with pytest.raises(RuntimeError, match=r"no backend is named 'tpu' \(known: .*cpu"):
        voxops.load_backend("tpu")


def test_info(capsys):
    assert main(["info"]) == 0
    output = capsys.readouterr().out
    assert f"voxops {voxops.__version__}" in output
    assert torch.__version__ in output
    assert all(backend.reason in output for backend in voxops.backends().values())
    assert ["unique_rows_impl", "yes"] in [line.split()[:2] for line in output.splitlines()]


def test_a_cpu_only_build_says_how_to_rebuild(capsys):
    cuda = voxops.backends().get("cuda")
    if cuda is None or cuda.state != "not_built":
        pytest.skip("the CUDA backend is built")
    assert main(["demo", "--device", "cuda"]) == 2
    assert "pip install" in capsys.readouterr().err


def test_another_torch_gives_the_remedy():
    code = """
import sys, torch
torch.__version__ = "9.1.0+cpu"
try:
    import voxops
except ImportError as error:
    print(error, "voxops._C" in sys.modules)
"""
    output = run_python(code)
    assert "but torch 9.1.0+cpu is installed" in output
    assert "pip install --no-build-isolation" in output
    assert output.endswith(" False\n")


def test_a_card_that_the_build_has_no_code_for_gives_the_remedy(cuda):
    """The driver can be told to skip machine code, as it must on a newer card. PTX still serves."""
    code = """
import torch, voxops
rows, image = torch.ones(2, 1).int().cuda(), torch.ones(1, 1, 1, 1).cuda()
for call in (
    lambda: voxops.unique_rows(rows).index,
    lambda: voxops.dynamic_voxelize(torch.ones(1, 3).cuda(), 2, (0, 0, 0, 2, 2, 2)),
    lambda: voxops.masked_conv2d(image, torch.zeros(1, 1, 1).cuda(), image),
):
    try:
        print(call().cpu().count_nonzero().item())
    except RuntimeError as error:
        print(error)
print(voxops.unique_rows(rows.cpu()).inverse.tolist())
"""
    *answers, on_the_cpu = run_python(code, CUDA_FORCE_PTX_JIT="1").splitlines()
    major, minor = torch.cuda.get_device_capability()
    remedy = f"has {major}.{minor}. Rebuild it: TORCH_CUDA_ARCH_LIST={major}.{minor} pip install"
    assert answers == ["0"] * 3 or [remedy in answer for answer in answers] == [True] * 3
    assert on_the_cpu == "[0, 0]"


def test_broken_packages_leave_the_others_working(tmp_path):
    (tmp_path / "vendors-1.dist-info").mkdir()
    (tmp_path / "vendors-1.dist-info/METADATA").write_text("Name: vendors\nVersion: 1\n")
    (tmp_path / "vendors-1.dist-info/entry_points.txt").write_text(
        "[voxops.backends]\ngone = no_package:MODULE\njunk = vendors:JUNK\ntwin = vendors:TWIN\n"
    )
    (tmp_path / "vendors.py").write_text(
        f"JUNK = '{tmp_path}/junk.so'\nTWIN = '{tmp_path}/twin.so'"
    )
    (tmp_path / "junk.so").write_text("not a library " * 9)
    shutil.copy(voxops.backends()["cpu"].path, tmp_path / "twin.so")
    code = """
import sys; sys.path.append(sys.argv[1])
import torch, voxops
for name in ("gone", "junk", "twin"):
    print(voxops.backends()[name].state, voxops.backends()[name].reason)
print(voxops.quantize(torch.ones(1, 1)).coords.item())
"""
    gone, junk, twin, result = run_python(code, tmp_path).splitlines()
    assert gone.startswith("failed ModuleNotFoundError")
    assert junk.startswith("failed") and "ELF" in junk
    assert twin.startswith("failed") and "already registered for cpu" in twin
    assert result == "1"


def test_conformance_reports_three_outcomes_apart(monkeypatch, capsys):
    from voxops._testing import CASES

    def refuse(trial):
        raise NotImplementedError("no such unit")

    monkeypatch.setitem(CASES, "trial/a_right", lambda t: t.equal(torch.ones(1), [1.0]))
    monkeypatch.setitem(CASES, "trial/a_refused", refuse)
    monkeypatch.setitem(CASES, "trial/wrong", lambda t: t.equal(torch.ones(1), [2.0]))
    assert main(["conformance", "--only", "trial/a_*"]) == 0
    assert main(["conformance", "--only", "trial/a_*", "--strict"]) == 1
    assert main(["conformance", "--only", "trial/*"]) == 1
    output = capsys.readouterr().out
    assert "FAILED trial/wrong" in output
    assert output.endswith("cpu: 1 passed, 1 failed, 1 unsupported\n")


def test_new_backend_overwrites_nothing(tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    assert main(["new-backend", "acme", str(tmp_path)]) == 2
    assert main(["new-backend", "../Acme", str(tmp_path / "new")]) == 2
    assert main(["new-backend", "cpu", str(tmp_path / "new")]) == 2
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    assert "is not empty" in capsys.readouterr().err
