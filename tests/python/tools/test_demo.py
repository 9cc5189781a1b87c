"""The demo, its readers, and the benchmark that shares them."""

import re
from pathlib import Path

import matplotlib.image
import numpy as np
import plyfile
import pytest

from voxops.__main__ import main
from voxops._tools.cli import UsageError
from voxops._tools.demo.scan_files import load_scan
from voxops._tools.demo.street import generate_street, street_cars
from workloads import run_python

STREET = generate_street(beams=16, steps=200)


def write_ply(path, text, **options):
    names = "intensity", "z", "y", "x"
    vertices = np.rec.fromarrays(STREET.T[::-1], names=names)
    plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")], text, **options).write(path)


def write_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def write_crlf_ply(path):
    write_ply(path, text=True)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


WRITERS = {
    "scan.npy": lambda path: write_npy(path, STREET),
    "WIDE.NPY": lambda path: write_npy(path, np.asfortranarray(STREET, ">f8")),
    "scan.pcd.bin": STREET.tofile,
    "binary.ply": lambda path: write_ply(path, text=False, byte_order=">"),
    "ascii.ply": lambda path: write_ply(path, text=True),
    "crlf.ply": write_crlf_ply,
}


def load(path):
    return load_scan(path, 4 if path.suffix == ".bin" else None)


@pytest.mark.parametrize("name", WRITERS)
def test_readers(name, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(load(tmp_path / name), STREET)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    ("length", "cause"), [(0, "empty"), (50, "truncated"), (1004, "truncated")]
)
def test_damaged_files_name_the_cause(name, length, cause, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(UsageError, match=f"{name}: .*{cause}"):
        load(path)


def test_a_column_count_in_doubt_is_not_guessed(tmp_path):
    STREET[:1200].tofile(tmp_path / "scan.bin")
    with pytest.raises(UsageError, match=r"in doubt.* 3, 4, 5, .* most like 4\. .*--columns"):
        load_scan(tmp_path / "scan.bin")
    STREET[:1201].tofile(tmp_path / "scan.bin")  # A prime: only 4 columns fit.
    np.testing.assert_array_equal(load_scan(tmp_path / "scan.bin"), STREET[:1201])


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (STREET[:, :2], "3 or more"),
        (STREET.T, "transpose"),
        (STREET[:0], "no point"),
        (STREET * np.nan, "no point"),
        (np.array([None]), "not a NumPy array of numbers"),
    ],
)
def test_arrays_that_are_no_scan(array, cause, tmp_path):
    write_npy(tmp_path / "scan.npy", array)
    with pytest.raises(UsageError, match=cause):
        load_scan(tmp_path / "scan.npy")


@pytest.mark.parametrize("seed", range(3))
def test_the_cars_boxes_hold_what_stands_on_the_road_and_nothing_else(seed):
    points, cars = generate_street(16, 400, seed)[:, :3], street_cars(seed)
    outside_by = (np.abs(points[:, None] - cars[:, :3]) - cars[:, 3:6] / 2).max(axis=2).min(axis=1)
    on_the_road = (np.abs(points[:, 1]) < 8) & (points[:, 2] > -1.7)
    assert on_the_road.any()
    assert np.array_equal(outside_by < 0.09, on_the_road)
    assert np.abs(outside_by[on_the_road]).max() < 0.09


def test_the_generated_street(device, tmp_path, capsys):
    assert main(["demo", "--device", device, "--out", str(tmp_path / "street.png")]) == 0
    output = capsys.readouterr().out
    assert f"backend  {device} (" in output
    assert len(set(re.findall(r"ms +([\d,]+) (?:voxels|means|maxima)", output))) == 1
    assert "256 of the means" in output
    neighbours = re.findall(r"([\d,]+) neighbours", output)[0]
    assert 256 < int(neighbours.replace(",", "")) < 256 * 32
    picture = matplotlib.image.imread(tmp_path / "street.png")
    assert len(np.unique(picture.reshape(-1, 4), axis=0)) > 500


def test_a_file_with_nan_rows(tmp_path, capsys):
    write_npy(tmp_path / "a.npy", np.array([[0.5, 0.5, 0.5], [np.nan] * 3, [0.6, 0.7, 0.8]]))
    arguments = [str(tmp_path / "a.npy"), "--voxel-size", "1", "--out", str(tmp_path / "a.png")]
    assert main(["demo", *arguments]) == 0
    output = capsys.readouterr().out
    assert "1 of them not finite" in output
    assert "1 voxels keep 2 points" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npy"], "No such file"),
        (["scan.las"], "only .npy"),
        (["--columns", "4"], "--columns"),
        (["--device", "abacus"], "--device abacus"),
        (["--voxel-size", "0"], "--voxel-size"),
        (["--out", "absent/a.png"], "--out"),
    ],
)
def test_usage_errors(arguments, cause, capsys):
    assert main(["demo", *arguments]) == 2
    assert cause in capsys.readouterr().err


def test_the_benchmark_compares_equal_work(tmp_path):
    STREET.tofile(tmp_path / "scan.bin")
    code = """
import sys; sys.path.insert(0, sys.argv.pop(1))
import plain, runpy, torch, voxops
points, box = torch.randn(900, 4), [-9.0] * 3 + [9.0] * 3
cells = voxops.dynamic_voxelize(points, 0.5, box)
assert torch.equal(plain.dynamic_voxelize(points, 0.5, box), cells)
assert torch.equal(plain.unique_rows(cells)[0].sort()[0], voxops.unique_rows(cells).index)
hard = voxops.hard_voxelize(points, 0.5, box, 2)
order = voxops.group_points(hard.coords).order
assert torch.equal(plain.hard_voxelize(points, 0.5, box, 2), hard.points[order])
for reduce in ("mean", "max"):
    want = voxops.dynamic_scatter(points, cells, reduce).features
    torch.testing.assert_close(plain.dynamic_scatter(points, cells, reduce), want)
x = voxops.SparseTensor(points, torch.nn.functional.pad(cells, (1, 0)))
table = x.coordinate_manager.neighbors(x.coordinate_key, x.coordinate_key, 3)
assert torch.equal(plain.kernel_map(x.C), table.long())
weight = torch.randn(27, 4, 2)
want = voxops.convolve(x, weight, 3).F
torch.testing.assert_close(plain.convolve(x.F, weight, plain.pairs(x.C)), want)
parents, counts = plain.parents(x.C)
there_and_back = voxops.pool_transpose(voxops.pool(x, 2, 2), 2, 2).F
torch.testing.assert_close(plain.pool(x.F, parents, counts)[parents], there_and_back)
import voxops.minkowski, voxops.mmcv  # They stand in for the peers that the benchmark looks for.
sys.modules.update({"MinkowskiEngine": voxops.minkowski, "mmcv.ops": voxops.mmcv})
runpy.run_module("operators", run_name="__main__")
"""
    benchmarks = Path(__file__).parents[3] / "benchmarks"
    output = run_python(code, benchmarks, tmp_path / "scan.bin", "--columns=4", "--rounds=1")
    assert len(re.findall(r"voxops +[\d.]+ +plain +[\d.]+", output)) >= 10
    assert "MinkowskiEngine" in output and "mmcv" in output
