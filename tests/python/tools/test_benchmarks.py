"""The benchmarks compare equal work on a usable scan. Their times are not tested."""

import importlib
import re
from pathlib import Path

import numpy as np

import voxops
from hooked import scratch_imports
from voxops._tools.demo.street import generate_street
from workloads import run_python

BENCHMARKS = Path(__file__).parents[3] / "benchmarks"
STREET = generate_street(beams=16, steps=200)
UTM_OFFSET = np.array([500_000, 5_400_000, 400, 0])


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
