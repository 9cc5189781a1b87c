"""Exported programs that use every kind of layer, for a release to save."""

import gzip
import io
import sys
from pathlib import Path

import torch

import voxops
from voxops import spconv

sys.path.append(str(Path(__file__).parents[1] / "python"))
from deployed import NETWORKS, scene, small_unet


class EveryLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.networks = torch.nn.ModuleList(make() for make in NETWORKS.values())

    def forward(self, features, coords):
        return [network(features, coords) for network in self.networks]


class Detector(torch.nn.Module):
    """The operators of detectors: voxels, spconv's layers, boxes, sampling and search."""

    def __init__(self):
        super().__init__()
        self.backbone = spconv.SparseSequential(
            spconv.SubMConv3d(4, 4, 3), spconv.SparseConv3d(4, 2, 3, 2, 1), spconv.ToDense()
        )

    def forward(self, points, _):
        xyz, scores = points[:, :3], points[:, 3]
        voxels = voxops.hard_voxelize([points], 0.5, (-2, -2, -2, 2, 2, 2), 2)
        grid = spconv.SparseConvTensor(voxels.points.sum(1), voxels.coords, [8, 8, 8], 1)
        boxes = torch.cat([xyz, xyz.abs() + 1, scores[:, None]], 1)
        centres = voxops.gather(xyz, voxops.farthest_points(xyz, 5))
        return [
            self.backbone(grid),
            voxops.nms(boxes, scores, 0.1),
            voxops.nms_padded(boxes, scores, 0.1, max_count=4),
            voxops.box_overlap(boxes[:2], boxes),
            voxops.points_in_boxes(xyz, boxes),
            voxops.roi_aware_pool(xyz, points, boxes[:2], 2),
            *voxops.roi_point_pool(xyz, points, boxes[:2], 3),
            *voxops.nearest_neighbors(xyz, centres, 3),
            voxops.ball_query(xyz, centres, 1.0, 3),
        ]


def saved(model):
    """The program's file, and the model's result for a scene that the program has not seen."""
    program = voxops.export(model, [scene(40)])
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # It holds the paths of the machine that records.
    file = io.BytesIO()
    torch.export.save(program, file)
    with torch.no_grad():
        return {"program": file.getvalue(), "arguments": scene(90), "result": model(*scene(90))}


def store_programs(directory):
    torch.manual_seed(0)
    programs = {
        "inference": saved(EveryLayer().eval()),
        "training": saved(small_unet()),
        "detector": saved(Detector().eval()),
    }
    with gzip.GzipFile(directory / "programs.pt.gz", "wb", mtime=0) as file:
        torch.save(programs, file)
    schemas = [str(s) for s in torch._C._jit_get_all_schemas() if s.name.startswith("voxops::_")]
    (directory / "private_schemas.txt").write_text("\n".join(sorted(schemas)) + "\n")
