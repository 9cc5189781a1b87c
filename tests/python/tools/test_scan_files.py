"""The reader of users' scans: each format, as it is really saved, and damaged."""

import sys

import laspy
import numpy as np
import plyfile
import pypcd4
import pytest

from voxops._tools.cli import UsageError
from voxops._tools.demo.scan_files import load_scan, read_columns
from voxops._tools.demo.street import generate_street

STREET = generate_street(beams=16, steps=200)
# Millimetres at a UTM offset, where float32 has steps of half a metre.
SURVEY = (STREET.astype(np.float64) + np.array([500_000, 5_400_000, 400, 0])).round(3)
ROWS = [[500001.25, 5400002.125, 401.5, 7], [500003.75, 5400001.375, 400.25, 9]]


def records(scan):
    return np.rec.fromarrays(scan.T[::-1], names=("intensity", "z", "y", "x"))


def write_ply(path, scan, **options):
    plyfile.PlyData([plyfile.PlyElement.describe(records(scan), "vertex")], **options).write(path)


def write_crlf_ply(path, scan):
    write_ply(path, scan, text=True)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))


def write_npy(path, array):
    with path.open("wb") as file:
        np.save(file, array)


def write_pcd(path, scan, encoding):
    names = "x", "y", "z", "intensity"
    cloud = pypcd4.PointCloud.from_points(scan, names, [scan.dtype] * 4)
    cloud.save(path, pypcd4.Encoding(encoding))


def write_las(path, scan, point_format=0):
    las = laspy.create(point_format=point_format)
    las.header.offsets, las.header.scales = scan[0, :3].round(), [0.001] * 3
    las.x, las.y, las.z = scan[:, :3].T
    las.intensity = (scan[:, 3] * 65535).round()
    las.classification = np.arange(len(scan)) % 7
    las.write(path)


def write_nested_npy(path, scan):
    nested = np.empty(len(scan), [("note", "U1"), ("xyz", scan.dtype, 3), ("i", scan.dtype)])
    nested["xyz"], nested["i"] = scan[:, :3], scan[:, 3]
    write_npy(path, nested)


WRITERS = {
    "scan.npy": write_npy,
    "WIDE.NPY": lambda path, scan: write_npy(path, np.asfortranarray(scan, ">f8")),
    "structured.npy": lambda path, scan: write_npy(path, records(scan)),
    "organized.npy": lambda path, scan: write_npy(path, records(scan)[None]),
    "nested.npy": write_nested_npy,
    "one.npz": np.savez_compressed,
    "axes.npz": lambda path, s: np.savez(path, i=s[:, 3], Z=s[:, 2], Y=s[:, 1], X=s[:, 0]),
    "parts.npz": lambda path, s: np.savez(path, pose=np.eye(4), i=s[:, 3:], points=s[:, :3]),
    "binary.ply": lambda path, scan: write_ply(path, scan, byte_order=">"),
    "ascii.ply": lambda path, scan: write_ply(path, scan, text=True),
    "crlf.ply": write_crlf_ply,
    "ascii.pcd": lambda path, scan: write_pcd(path, scan, "ascii"),
    "binary.pcd": lambda path, scan: write_pcd(path, scan, "binary"),
    "compressed.pcd": lambda path, scan: write_pcd(path, scan, "binary_compressed"),
    "scan.xyz": np.savetxt,
    "scan.csv": lambda path, scan: np.savetxt(path, scan, delimiter=",", header="x y z i"),
}
OTHER_WRITERS = {
    "scan.pcd.bin": lambda path, scan: scan.tofile(path),
    "scan.las": write_las,
    "scan.laz": write_las,
}


def saved(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", WRITERS)
def test_float64_positions_keep_every_bit(name, tmp_path):
    WRITERS[name](tmp_path / name, SURVEY[:300])
    np.testing.assert_array_equal(load_scan(tmp_path / name), SURVEY[:300], strict=True)


@pytest.mark.parametrize("name", ["scan.npy", "parts.npz", "binary.ply", "ascii.ply", "binary.pcd"])
def test_float32_positions_stay_float32(name, tmp_path, capsys):
    WRITERS[name](tmp_path / name, STREET[:300])
    np.testing.assert_array_equal(load_scan(tmp_path / name), STREET[:300], strict=True)
    assert capsys.readouterr().err == ""


def test_float32_at_a_utm_offset_gets_a_warning(tmp_path, capsys):
    write_npy(tmp_path / "scan.npy", SURVEY.astype(np.float32))
    assert len(load_scan(tmp_path / "scan.npy")) == len(SURVEY)
    assert "as float32, which has steps of 0.5" in capsys.readouterr().err


def test_int32_positions_keep_every_bit(tmp_path):
    millimetres = np.array([[108_000_001, 2, 3]], np.int32)
    write_npy(tmp_path / "scan.npy", millimetres)
    assert load_scan(tmp_path / "scan.npy").tolist() == millimetres.tolist()


@pytest.mark.parametrize(("name", "point_format"), [("a.las", 0), ("a.laz", 1), ("A.LAZ", 6)])
def test_las_is_scaled_and_ends_with_the_classification(name, point_format, tmp_path):
    write_las(tmp_path / name, SURVEY, point_format)
    scan = load_scan(tmp_path / name)
    np.testing.assert_allclose(scan[:, :4], SURVEY, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(scan[:, 4:].ravel(), np.arange(len(scan)) % 7)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "lazrs", None)
    with pytest.raises(UsageError, match="pip install lazrs"):
        load_scan(saved(tmp_path / "scan.laz", "LASF"))


def test_pcd_colours_are_unpacked_and_padding_is_dropped(tmp_path):
    header = "FIELDS x y z _ rgb\nSIZE 4 4 4 1 4\nTYPE F F F U F\nCOUNT 1 1 1 4 1\n"
    header += "WIDTH 1\nHEIGHT 1\nPOINTS 1\nDATA binary\n"
    nan_as_a_float = np.uint32(0xFFF01020)
    body = np.float32([1, 2, 3, 0]).tobytes() + nan_as_a_float.tobytes()
    scan = load_scan(saved(tmp_path / "scan.pcd", header.encode() + body))
    assert scan.tolist() == [[1, 2, 3, 0xF0, 0x10, 0x20]]


PLY_HEADER = (
    "ply\nformat ascii 1.0\nelement vertex 2\nproperty double x\nproperty double y\n"
    "property double z\nproperty uchar i\nend_header\n"
)
PCD_HEADER = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z i\nSIZE 8 8 8 1\nTYPE F F F U\nCOUNT 1 1 1 1\n"
    "WIDTH 2\nHEIGHT 1\nPOINTS 2\nDATA ascii\n"
)
XYZ = "".join(" ".join(map(str, row)) + "\n" for row in ROWS)
CSV_ROWS = XYZ.replace(" ", ",")
CSV = "x,y,z,i\n" + CSV_ROWS
LIBERTIES = {
    "UTF-8 comment": lambda text: text.replace("\n", "\ncomment Größe 点云\n", 1).encode(),
    "Latin-1 comment": lambda text: text.replace("\n", "\ncomment Größe\n", 1).encode("latin-1"),
    "blank lines": lambda text: text.replace("\n", "\n\n", text.count("\n") - 1).encode(),
    "trailing spaces": lambda text: text.replace("\n", "  \n").encode(),
    "tabs": lambda text: text.replace(" ", "\t").encode(),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "bool": lambda text: text.replace("uchar", "bool").encode(),
}


@pytest.mark.parametrize("liberty", LIBERTIES)
@pytest.mark.parametrize("is_binary", [False, True])
def test_an_intact_ply_is_read_whatever_its_liberties(liberty, is_binary, tmp_path):
    if is_binary:
        content = LIBERTIES[liberty](PLY_HEADER.replace("ascii", "binary_little_endian"))
        content += np.array(list(map(tuple, ROWS)), "<f8,<f8,<f8,u1").tobytes()
    else:
        content = LIBERTIES[liberty](PLY_HEADER + XYZ)
    assert load_scan(saved(tmp_path / "scan.ply", content)).tolist() == ROWS


@pytest.mark.parametrize("liberty", [name for name in LIBERTIES if name != "bool"])
def test_an_intact_pcd_is_read_whatever_its_liberties(liberty, tmp_path):
    content = LIBERTIES[liberty](PCD_HEADER + XYZ).replace(b"comment", b"#")
    assert load_scan(saved(tmp_path / "scan.pcd", content)).tolist() == ROWS


def with_column(first_cells, text):
    return "".join(
        f"{cell},{line}\n" for cell, line in zip(first_cells, text.splitlines(), strict=True)
    )


TEXTS = {
    "no header": CSV_ROWS,
    "spaces and tabs": XYZ.replace(" ", " \t ").replace("\n", " \n"),
    "Excel's UTF-8": "\ufeff" + CSV.replace("\n", "\r\n") + ",,,\r\n",
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "tabs": CSV.replace(",i", ",return count").replace(",", "\t"),
    "quotes": "".join('"' + line.replace(",", '","') + '"\n' for line in CSV.splitlines()),
    "trailing separators": CSV.replace("\n", ",\n"),
    "a title": "3D survey of 12 May\n\n" + CSV,
    "a title that starts with a number": "2024 survey\n" + CSV,
    "prose": "# x y z and intensity, in metres\n" + XYZ,
    "a surveyor's names": "Easting (m), Northing (m), Elevation (m), Code\n" + CSV_ROWS,
    "a caption": "# columns: x y z i\n" + XYZ,
    "CloudCompare": "//X Y Z Intensity\n" + XYZ,
    "pandas' index": with_column(["", 0, 1], CSV),
    "a column of notes": with_column(["note", '"kerb, left"', "tree"], CSV),
    "reversed": "".join(",".join(line.split(",")[::-1]) + "\n" for line in CSV.splitlines()),
}


@pytest.mark.parametrize("style", TEXTS)
def test_text_as_people_save_it(style, tmp_path):
    assert load_scan(saved(tmp_path / "scan.csv", TEXTS[style])).tolist() == ROWS


def test_an_empty_cell_is_nan(tmp_path):
    scan = load_scan(saved(tmp_path / "scan.csv", "x,y,z\n,2,3\n4,N/A,6\n7,8,9"))
    np.testing.assert_array_equal(scan, [[np.nan, 2, 3], [4, np.nan, 6], [7, 8, 9]])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", CSV.replace(",7", ",about 7"), "line 2, column 4: 'about 7' is not"),
        ("a.csv", CSV.replace("500003.75", "#DIV/0!"), "line 3, column 1: '#DIV/0!' is not"),
        ("a.csv", "x\ty\tz\n1,234\t2\t3\n", "line 2, column 1: '1,234' is not"),
        ("a.csv", "x;y;z\n1.234;2,5;3\n", "line 2, column 1: '1.234' is not .* 1234,5"),
        ("a.csv", CSV + "1,2\n" + CSV_ROWS, r"line 4 \('1,2'\) does not have 4 values"),
        ("a.csv", "x,y,z\n1,5,2,5,3,5\n", "names 3 columns, but line 2 .* has 6"),
        ("a.csv", "id,lat,lon,alt\n" + CSV_ROWS, "line 1 .* nor a known header"),
        ("a.csv", "0,1,2,3\n" + CSV_ROWS, "a point or the columns' numbers"),
        ("a.csv", "".join(f"{i + 1},5,6,7\n" for i in range(12)), "first column counts the lines"),
        ("a.csv", "x,y,z,x\n" + CSV_ROWS, "two columns x"),
        ("a.csv", "x,y,z\n", "no point"),
        ("a.csv", CSV.encode("utf-16"), "not UTF-8"),
        ("a.xyz", "1 2\n3 4\n", "3 or more"),
        ("a.xyz", ("1.5 " * 40 + "\n") * 3, "transpose"),
        ("a.ply", XYZ, "not a PLY file"),
        ("a.ply", PLY_HEADER.replace("uchar", "int128") + XYZ, "header has 'property int128 i'"),
        ("a.ply", PLY_HEADER.replace("uchar i", "uchar höhe") + XYZ, "only ASCII .*höhe"),
        ("a.ply", PLY_HEADER.replace("double z", "double h") + XYZ, "columns x, y and z"),
        ("a.pcd", PCD_HEADER.replace("z i", "z i j") + XYZ, "5 for FIELDS, 4 for SIZE"),
        ("a.pcd", XYZ, "not a PCD file"),
        ("a.pcd", PCD_HEADER + XYZ.splitlines()[0], "truncated: .* 2 points, and it has 1"),
        ("a.las", CSV, "not a LAS or LAZ file"),
        ("a.npz", CSV, "not a NumPy archive"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_ambiguous_and_wrong_files_name_the_cause(name, content, cause, tmp_path):
    with pytest.raises(UsageError, match=f"{name}: .*{cause}"):
        load_scan(saved(tmp_path / name, content))


# Text does not say how long it is. The test above has a line that is cut short.
@pytest.mark.parametrize(
    "name", [name for name in WRITERS | OTHER_WRITERS if not name.endswith((".xyz", ".csv"))]
)
def test_cut_files_name_the_cause(name, tmp_path):
    path = tmp_path / name
    (WRITERS | OTHER_WRITERS)[name](path, STREET[:300])
    content = path.read_bytes()
    for length, cause in ((0, "empty"), (50, "truncated"), (1004, "truncated")):
        with pytest.raises(UsageError, match=f"{name}: .*{cause}"):
            load_scan(saved(path, content[:length]), 4 if path.suffix == ".bin" else None)


@pytest.mark.parametrize(("name", "point_bytes"), [("scan.las", 20), ("binary.pcd", 16)])
def test_a_file_that_is_cut_between_two_points(name, point_bytes, tmp_path):
    path = tmp_path / name
    (WRITERS | OTHER_WRITERS)[name](path, STREET[:300])
    with pytest.raises(UsageError, match=r"truncated: .* 300 points, and it has 299"):
        load_scan(saved(path, path.read_bytes()[:-point_bytes]))


def test_a_column_count_in_doubt_is_not_guessed(tmp_path):
    STREET[:1200].tofile(tmp_path / "scan.bin")
    with pytest.raises(UsageError, match=r"in doubt.* 3, 4, 5, .* most like 4\. .*--columns"):
        load_scan(tmp_path / "scan.bin")
    np.testing.assert_array_equal(load_scan(tmp_path / "scan.bin", 4), STREET[:1200])
    STREET[:1201].tofile(tmp_path / "scan.bin")  # A prime: only 4 columns fit.
    np.testing.assert_array_equal(load_scan(tmp_path / "scan.bin"), STREET[:1201])


def test_an_archive_of_two_clouds_is_not_guessed(tmp_path):
    np.savez(tmp_path / "scan.npz", source=STREET, target=STREET)
    with pytest.raises(UsageError, match="in doubt: they could be source or target"):
        read_columns(tmp_path / "scan.npz")


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (STREET[:, :2], "3 or more"),
        (STREET.T, "transpose"),
        (STREET[:0], "no point"),
        (STREET * np.nan, "no point"),
        (np.array([None]), "not a NumPy array of numbers"),
        (np.zeros(5, "f4,f4,f4"), "expected the columns x, y and z.* got f0 float32"),
    ],
)
def test_arrays_that_are_no_scan(array, cause, tmp_path):
    write_npy(tmp_path / "scan.npy", array)
    with pytest.raises(UsageError, match=cause):
        load_scan(tmp_path / "scan.npy")
