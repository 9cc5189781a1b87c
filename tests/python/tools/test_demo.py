"""The demo, and the benchmark that shares its parts."""

import importlib
import re
from pathlib import Path

import matplotlib.image
import numpy as np
import pytest

import voxops
from hooked import scratch_imports
from voxops.__main__ import main
from voxops._tools.demo.street import generate_street, street_cars
from workloads import run_python

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
STREET = generate_street(beams=16, steps=200)
UTM_OFFSET = np.array([500_000, 5_400_000, 400, 0])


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
    np.save(tmp_path / "a.npy", np.array([[0.5, 0.5, 0.5], [np.nan] * 3, [0.6, 0.7, 0.8]]))
    arguments = [str(tmp_path / "a.npy"), "--voxel-size", "1", "--out", str(tmp_path / "a.png")]
    assert main(["demo", *arguments]) == 0
    output = capsys.readouterr().out
    assert "1 of them not finite" in output
    assert "1 voxels keep 2 points" in output


def demo_counts(scan, folder, capsys, voxel_size):
    """What each stage of the demo says of the scan, without its time."""
    np.save(folder / "a.npy", scan)
    options = "--device", "cpu", "--voxel-size", voxel_size, "--out", folder / "a.png"
    assert main(["demo", str(folder / "a.npy"), *map(str, options)]) == 0
    return re.findall(r" ms +(.*)", capsys.readouterr().out)


def test_a_scan_at_a_utm_offset_gives_the_counts_of_the_origin(tmp_path, capsys):
    scan = STREET[::8].astype(np.float64)
    counts = demo_counts(scan + UTM_OFFSET, tmp_path, capsys, voxel_size=0.3)
    assert counts[0] == f"{len(scan)} points on the grid"
    assert counts == demo_counts(scan, tmp_path, capsys, voxel_size=0.3)


def test_tiles_a_kilometre_apart_in_one_file(tmp_path, capsys):
    tile = STREET[::8] + UTM_OFFSET
    scan = np.concatenate([tile, tile + np.array([1000, 1000, 0, 0])])
    counts = demo_counts(scan, tmp_path, capsys, voxel_size=0.25)
    voxels = len(np.unique(np.floor(scan[:, :3] / 0.25), axis=0))
    assert counts[:2] == [f"{len(scan)} points on the grid", f"{voxels} voxels"]


def test_the_benchmarks_bring_a_far_scan_to_the_origin_before_float32(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    stacked = importlib.import_module("timing").stacked
    np.testing.assert_allclose(stacked(STREET + UTM_OFFSET, 2), stacked(STREET, 2), atol=1e-6)


def test_the_benchmarks_do_not_take_voxops_for_a_peer(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(BENCHMARKS)
    installed = importlib.import_module("timing").installed
    with scratch_imports(tmp_path):
        voxops.install(replace=["MinkowskiEngine"])
        assert importlib.import_module("MinkowskiEngine") is voxops.minkowski
        assert installed("MinkowskiEngine") is None
    assert installed("numpy") is np


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npy"], "No such file"),
        (["scan.e57"], "only .npy"),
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
import types, voxops.minkowski, voxops.mmcv
# Copies of these, under the peers' names, stand in for the peers that the benchmark looks for.
peers = {"MinkowskiEngine": voxops.minkowski, "mmcv._ext": voxops.mmcv, "mmcv.ops": voxops.mmcv}
for name, ours in peers.items():
    sys.modules[name] = types.ModuleType(name)
    vars(sys.modules[name]).update({key: getattr(ours, key) for key in ours.__all__})
runpy.run_module("operators", run_name="__main__")
"""
    output = run_python(code, BENCHMARKS, tmp_path / "scan.bin", "--columns=4", "--rounds=1")
    assert len(re.findall(r"voxops +[\d.]+ +plain +[\d.]+", output)) >= 10
    assert "MinkowskiEngine" in output and "mmcv" in output
