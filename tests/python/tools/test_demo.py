"""The demo, and the street that it generates."""

import re

import matplotlib.image
import numpy as np
import pytest

from voxops.__main__ import main
from voxops._tools.demo.street import generate_street, street_cars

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
