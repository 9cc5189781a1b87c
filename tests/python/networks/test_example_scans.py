"""The examples on a user's scans: far from the origin, in tiles, and with instances in labels."""

import re
import runpy
import sys
from pathlib import Path

import laspy
import numpy as np
import plyfile
import pytest
import torch

EXAMPLES = Path(__file__).parents[3] / "examples"
UTM_OFFSET = np.array([500_000, 5_400_000, 400, 0])
NEXT_TILE = np.array([1000, 1000, 37, 0])
INSTANCE = np.array([0, 0, 0, 301 << 16])


@pytest.fixture(autouse=True)
def importable_examples(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)


def sheets(seed):
    """float64 x, y, z and label: ground of class 0, and over a part of it a roof of class 2."""
    rows = np.random.default_rng(seed).random((600, 4)) * [8, 8, 0.1, 0] - [4, 4, 0, 0]
    rows[400:] = rows[400:] * [0.5, 0.5, 1, 0] + [0, 0, 3, 2]
    return (rows * 1024).round() / 1024  # Adding an offset to these loses no bit.


def folder_of(folder, scans):
    folder.mkdir(exist_ok=True)
    for index, scan in enumerate(scans):
        np.save(folder / f"{index}.npy", scan)
    return folder


def read(folder, columns=None):
    """Each scan's x, y, z, features and label."""
    from labelled_scans import read_folder

    return [torch.column_stack(scene).numpy() for scene in read_folder(folder, columns, False)]


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    """Runs an example on the scans, in this process, and returns its score."""

    def run_example(script, scans, *options):
        folder = folder_of(tmp_path / "scans", scans)
        steps = {"pillars": 30, "segmentation": 2}[script]
        arguments = "--scans", folder, "--device", "cpu", "--steps", steps, *options
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        monkeypatch.chdir(tmp_path)
        with torch.random.fork_rng(devices=[]):
            runpy.run_module(script, run_name="__main__")
        return float(re.search(r"held-out m?IoU (\S+)", capsys.readouterr().out)[1])

    return run_example


@pytest.mark.parametrize(
    "change",
    [
        lambda index: 0,
        lambda index: UTM_OFFSET,
        lambda index: index * NEXT_TILE,
        lambda index: UTM_OFFSET + index * NEXT_TILE,
        lambda index: INSTANCE,
    ],
    ids=["none", "UTM", "tiles", "UTM tiles", "instances"],
)
def test_the_examples_get_the_points_and_labels_of_the_origin(change, tmp_path):
    scans = read(folder_of(tmp_path, [sheets(index) + change(index) for index in range(3)]))
    np.testing.assert_array_equal(scans, [sheets(index) for index in range(3)])


def test_scans_near_the_origin_are_not_moved(tmp_path):
    scans = [sheets(index) + np.array([40 * index, 0, -1.75, 0]) for index in range(3)]
    np.testing.assert_array_equal(read(folder_of(tmp_path, scans)), scans)


@pytest.mark.parametrize(("script", "least"), [("pillars", 0.7), ("segmentation", 0)])
def test_far_tiles_with_instances_score_as_at_the_origin(script, least, run):
    far = [sheets(index) + UTM_OFFSET + index * NEXT_TILE + INSTANCE for index in range(3)]
    assert run(script, far) == run(script, map(sheets, range(3))) > least


def test_pillars_can_look_for_one_instance(run):
    scans = [sheets(index) + INSTANCE for index in range(3)]
    assert run("pillars", scans, "--label", INSTANCE[3] + 2) > 0.7


@pytest.mark.parametrize(
    ("script", "scan", "cause"),
    [
        ("pillars", np.vstack([sheets(0), sheets(1) + 3 * NEXT_TILE]), "span 3,008 x 3,008.* tile"),
        ("pillars", sheets(0) * [1, 1, 1, 2], "no point has the label 2"),
        ("segmentation", sheets(0) * [1, 1, 1, 30_000], "largest label is 60,000"),
        ("segmentation", (sheets(0) + INSTANCE).astype(np.float32), "float32, which has rounded"),
        ("segmentation", sheets(0) / 3, "whole numbers"),
        ("segmentation", sheets(0)[:, :3], "only x, y, z"),
        ("segmentation", sheets(0).T, r"cannot read .*0\.npy: .*transpose"),
    ],
)
def test_scans_that_cannot_be_trained_on_name_the_cause(script, scan, cause, run):
    with pytest.raises(SystemExit, match=cause):
        run(script, [scan, scan])


@pytest.mark.parametrize("label_type", [np.uint32, np.int32])
def test_a_32_bit_label_beside_float32_positions_keeps_its_class(label_type, tmp_path):
    rows = sheets(0)
    instances = np.arange(len(rows), dtype=np.uint32) * 100 << 16
    labels = (rows[:, 3].astype(np.uint32) + instances).view(label_type)
    vertices = np.rec.fromarrays([labels, *rows.T[:3].astype(np.float32)], names="label,x,y,z")
    for name in ("a.ply", "b.ply"):
        plyfile.PlyData([plyfile.PlyElement.describe(vertices, "vertex")]).write(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path), [rows, rows])


def test_formats_mix_and_columns_go_by_name(tmp_path):
    x, y, z, label = sheets(0).T
    las = laspy.create(point_format=1)
    las.header.scales = [1 / 1024] * 3
    las.x, las.y, las.z, las.classification = x, y, z, label.astype(np.uint8)
    las.write(tmp_path / "a.laz")
    table = np.column_stack([label, 0 * x, z, y, x])
    np.savetxt(tmp_path / "b.csv", table, delimiter=",", header="Class,Intensity,Z,Y,X")
    np.savez(
        tmp_path / "c.npz", labels=label, instance=label, xyz=sheets(0)[:, :3], intensity=0 * x
    )
    (tmp_path / "._a.laz").write_bytes(b"What macOS leaves behind")
    np.testing.assert_array_equal(read(tmp_path), [np.column_stack([x, y, z, 0 * x, label])] * 3)


def test_bin_scans_take_a_column_count(tmp_path):
    for index in range(2):
        sheets(index).astype(np.float32).tofile(tmp_path / f"{index}.bin")
    np.testing.assert_array_equal(read(tmp_path, columns=4), [sheets(0), sheets(1)])


def test_other_files_beside_npy_scans_are_left_alone(tmp_path):
    (tmp_path / "classes.csv").write_text("0,ground\n2,roof\n")
    assert len(read(folder_of(tmp_path, map(sheets, range(2))))) == 2


def test_scans_with_different_columns_are_named(tmp_path):
    with pytest.raises(SystemExit, match=r"same columns: .*1\.npy has x, y, z, column 4"):
        read(folder_of(tmp_path, [sheets(0), sheets(1)[:, [0, 1, 2, 2, 3]]]))
