"""`python -m voxops enable`, in an environment of its own that borrows this one's packages."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

import voxops
from hooked import scratch_imports, write_modules
from voxops.__main__ import main
from voxops._hooks import startup_file

PACKAGE = Path(voxops.__file__).parent
FINDS_SPCONV = "import importlib.util as u; print(getattr(u.find_spec('spconv'), 'origin', None))"
OURS = "voxops._hooks.spconv"


class Environment:
    def __init__(self, root):
        venv.create(root, symlinks=True)
        self.python = root / "bin/python"
        self.packages = Path(sysconfig.get_path("purelib", vars={"base": root}))
        (self.packages / "voxops").symlink_to(PACKAGE)
        shutil.copy(PACKAGE.with_name("_voxops_startup.py"), self.packages)

    def borrow_packages(self):
        folders = [folder for folder in sys.path if folder.endswith("-packages")]
        (self.packages / "borrowed.pth").write_text("\n".join(folders))

    def run(self, *arguments):
        """What it prints. A fault in a .pth file shows only as text on stderr."""
        command = [self.python, "-I", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout.strip()


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """Commands that the test process runs act on it too, which saves loading torch again."""
    made = Environment(tmp_path / "environment")
    monkeypatch.setattr(startup_file, "location", lambda: made.packages / "voxops.pth")
    return made


def test_enable_and_disable(environment):
    assert environment.run("-c", FINDS_SPCONV) == "None"
    for command, found in (("enable", OURS), ("disable", "None")):
        for _ in range(2):
            assert main([command]) == 0
            assert environment.run("-c", FINDS_SPCONV) == found


def test_it_loads_next_to_nothing(environment):
    code = "import sys, warnings; print(*sys.modules)"
    before = set(environment.run("-c", code).split())
    main(["enable"])
    loaded = {name.partition(".")[0] for name in environment.run("-c", code).split()}
    assert loaded - before <= {"_voxops_startup", "importlib", "__future__"}


def test_uninstalling_undoes_it(environment):
    main(["enable"])
    for name in ("voxops", "_voxops_startup.py"):
        (environment.packages / name).unlink()
    assert environment.run("-c", FINDS_SPCONV) == "None"


def test_a_real_package_wins_unless_it_is_replaced(environment):
    write_modules(environment.packages, {"spconv/__init__": ""})
    main(["enable"])
    assert environment.run("-c", FINDS_SPCONV).endswith("spconv/__init__.py")
    main(["enable", "--replace", "spconv"])
    assert environment.run("-c", FINDS_SPCONV) == OURS


def test_an_unknown_package_is_refused(environment, capsys):
    with pytest.raises(SystemExit):
        main(["enable", "--replace", "']); print('"])
    assert "invalid choice" in capsys.readouterr().err
    assert not (environment.packages / "voxops.pth").exists()


def test_a_folder_that_cannot_be_written(environment, capsys):
    shutil.rmtree(environment.packages)
    assert main(["enable"]) == 2
    assert "cannot write" in capsys.readouterr().err


def test_an_unedited_program_and_its_spawned_worker(environment, tmp_path):
    program = """
import multiprocessing, sys

def layer_module():
    import spconv.pytorch, voxops
    finders = list(sys.meta_path)
    voxops.install()
    return spconv.pytorch.SubMConv3d.__module__, sys.meta_path == finders

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*pool.apply(layer_module))
"""
    write_modules(tmp_path, {"program": program})
    environment.borrow_packages()
    assert str(environment.packages / "voxops.pth") in environment.run("-m", "voxops", "enable")
    assert environment.run(tmp_path / "program.py") == "voxops.spconv.conv True"


def test_info_says_where_each_name_comes_from(environment, tmp_path, capsys):
    def info():
        main(["info"])
        return [line.split() for line in capsys.readouterr().out.splitlines()]

    write_modules(tmp_path, {"mmcv/__init__": "raise SystemExit", "mmcv/_ext": ""})
    with scratch_imports(tmp_path):
        lines = info()
        assert ["mmcv._ext", str(tmp_path / "mmcv/_ext.py")] in lines
        assert ["spconv", "voxops"] in lines
        assert ["import", "hook:", "not", "enabled."] in [line[:4] for line in lines]
        main(["enable"])
        assert ["import", "hook:", "enabled", "by", str(startup_file.location())] in info()
