"""Turns a folder of the user's scans into points and labels to train on.

It borrows the file reader of `python -m voxops demo`, which is private and may change with any
release. In a project of your own, let `read_folder` use your data set's loader instead.
"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch import Tensor

from voxops._tools.cli import UsageError
from voxops._tools.demo.scan_files import SUFFIXES, read_columns
from voxops._tools.demo.scan_origins import local_origins, moved

# SemanticKITTI and its kin keep the class in a label's low 16 bits, and the instance above them.
CLASS_MASK = 0xFFFF
# The first of these that a file has is its label. CloudCompare puts "scalar_" before a name.
LABEL_NAMES = ("label", "labels", "semantic", "segment", "class", "classification")
INSTANCE_NAMES = ("instance", "instances")


class LabelledScan(NamedTuple):
    path: Path
    points: npt.NDArray[np.float64]
    labels: npt.NDArray[np.int64]
    point_names: list[str]
    label_name: str


def read_folder(
    folder: Path, columns: int | None, keep_instances: bool
) -> list[tuple[Tensor, Tensor]]:
    """Each scan's float32 points [N, 3 or more], near the origin, and its int64 labels [N].

    `columns` is the number of values per point in .bin files. A label loses its high 16 bits,
    unless `keep_instances` is set.
    """
    scans = [read(path, columns) for path in scan_paths(folder)]
    first = scans[0]
    note(f"{len(scans)} scans of {', '.join(first.point_names)}, labelled by {first.label_name}")
    origins = local_origins([scan.points for scan in scans])
    if origins.any():
        offset = ", ".join(str(int(value)) for value in origins[0])
        note(f"the scans are moved to the origin, {first.path.name} from {offset}")
    has_instances = not keep_instances and any(scan.labels.max() > CLASS_MASK for scan in scans)
    if has_instances:
        note(f"labels exceed {CLASS_MASK:,}: their low 16 bits are taken as the class")

    scenes = []
    for scan, origin in zip(scans, origins, strict=True):
        points = moved(points_in_order_of(first, scan), origin).astype(np.float32)
        labels = scan.labels
        if has_instances:  # In int32, an instance above 32,767 makes its label very negative.
            labels = np.where(np.abs(labels) > CLASS_MASK, labels & CLASS_MASK, labels)
        scenes.append((torch.from_numpy(points), torch.from_numpy(labels).clamp_min(-1)))
    return scenes


def scan_paths(folder: Path) -> list[Path]:
    # macOS leaves a hidden file of the same suffix beside each file that it copies.
    paths = [path for path in sorted(folder.glob("[!.]*")) if path.suffix.lower() in SUFFIXES]
    arrays = [path for path in paths if path.suffix.lower() == ".npy"]
    if 2 <= len(arrays) < len(paths):
        # Arrays are often kept beside the files that they were made from.
        note(f"only the {len(arrays)} .npy files of {folder} are read")
        return arrays
    if len(paths) < 2:
        raise SystemExit(f"{folder} must be a folder of two or more scans ({', '.join(SUFFIXES)})")
    return paths


def read(path: Path, columns: int | None) -> LabelledScan:
    """The label is the column that is named so, or else the last. Rows with NaN are dropped."""
    try:
        table = read_columns(path, columns if path.suffix.lower() == ".bin" else None)
    except UsageError as error:
        raise SystemExit(f"cannot read {error}") from error
    table = {name.lower().removeprefix("scalar_"): values for name, values in table.items()}
    if len(table) < 4:
        raise SystemExit(f"{path} must have the columns x, y, z, ..., label; it has only x, y, z")
    label_name = next((name for name in LABEL_NAMES if name in table), list(table)[-1])
    # A second kind of label would give the answer away, so it is no feature.
    names = [name for name in table if name not in (label_name, *LABEL_NAMES, *INSTANCE_NAMES)]
    points = np.stack([table[name] for name in names], axis=1, dtype=np.float64)
    is_finite = np.isfinite(points).all(axis=1) & np.isfinite(table[label_name])
    labels = table[label_name][is_finite]
    if len(labels) == 0 or (labels % 1 != 0).any():
        raise SystemExit(
            f"{path} must have points, with whole numbers as labels in the last column or in one "
            f"named label; {label_name} has none or fractions"
        )
    if labels.dtype.kind == "f" and np.spacing(labels.max()) > 1:
        raise SystemExit(
            f"{path} stores labels up to {labels.max():,.0f} as {labels.dtype}, which has rounded "
            f"their low bits away. Save them as integers or as float64"
        )
    return LabelledScan(path, points[is_finite], labels.astype(np.int64), names, label_name)


def points_in_order_of(first: LabelledScan, scan: LabelledScan) -> npt.NDArray[np.float64]:
    if sorted(scan.point_names) != sorted(first.point_names):
        raise SystemExit(
            f"the scans must have the same columns: {first.path} has "
            f"{', '.join(first.point_names)}, and {scan.path} has {', '.join(scan.point_names)}"
        )
    return scan.points[:, [scan.point_names.index(name) for name in first.point_names]]


def note(text: str) -> None:
    print(text, file=sys.stderr)
