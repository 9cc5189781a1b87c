"""A small sparse detector of cars: each occupied square metre proposes one box."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

import voxops
import voxops.spconv as spconv

VOXEL_SIZE = 0.25
CELL_SIZE = 4 * VOXEL_SIZE
"""The backbone halves the grid twice, and leaves one layer of cells, as seen from above."""
FOOTPRINT = [0, 1, 3, 4, 6]


class Proposals(NamedTuple):
    """One row for each occupied cell."""

    cells: Tensor
    """[M, 2]: the x and y of the cell's centre."""
    logits: Tensor
    """[M]: the sigmoid estimates the box's IoU with a car."""
    boxes: Tensor
    """[M, 7]: x, y, z, dx, dy, dz and yaw."""
    axes: Tensor
    """[M, 2]: the cosine and sine of twice the yaw, since a half turn leaves a box as it is."""


def normalized(convolution: nn.Module, channels: int) -> nn.Module:
    # A batch is one scan, whose cars share a heading. Batch norm would take that heading into its
    # statistics in training, and lack it in eval mode.
    return spconv.SparseSequential(convolution, nn.LayerNorm(channels), nn.ReLU())


def backbone(inputs: int, layers: int, width: int) -> nn.Module:
    """From a grid that is `layers` voxels high to cells with `width` channels."""
    column = (layers // 2, 2, 2)
    across = (spconv.SubMConv3d(width, width, (1, 3, 3), indice_key="cells") for _ in range(5))
    return spconv.SparseSequential(
        normalized(spconv.SubMConv3d(inputs, 16, 3), 16),
        normalized(spconv.SparseConv3d(16, 32, 2, stride=2), 32),
        normalized(spconv.SubMConv3d(32, 32, 3), 32),
        normalized(spconv.SparseConv3d(32, width, column, stride=column), width),
        *(normalized(convolution, width) for convolution in across),
    )


class Detector(nn.Module):
    """Takes one scan as points [N, 4]: x, y and z around the sensor, and the intensity."""

    typical_car: Tensor

    def __init__(self, radius: float, width: int = 64) -> None:
        super().__init__()
        self.radius = radius
        self.voxelize = voxops.nn.DynamicVoxelization(
            [VOXEL_SIZE] * 3, [-radius, -radius, -2, radius, radius, 1]
        )
        self.backbone = backbone(7, self.voxelize.grid_shape[0], width)
        self.score, self.box = nn.Linear(width, 1), nn.Linear(width, 8)
        self.register_buffer("typical_car", torch.tensor([-1.0, 4.0, 2.0, 1.5]))  # z, dx, dy, dz
        # Few cells hold a car, so the scores start low.
        nn.init.constant_(self.score.bias, -4)
        nn.init.normal_(self.box.weight, std=0.01)

    def voxels(self, points: Tensor) -> spconv.SparseConvTensor:
        """Each voxel's height and intensity, where in it its points lie, and its bearing."""
        means, coords, _ = voxops.dynamic_scatter(points, self.voxelize([points]), "mean")
        within = (means[:, :3] / VOXEL_SIZE).remainder(1) - 0.5
        bearing = nn.functional.normalize(means[:, :2])  # It tells which sides are hidden.
        features = torch.cat([means[:, 2:], within, bearing], 1)
        return spconv.SparseConvTensor(features, coords, self.voxelize.grid_shape, 1)

    def forward(self, points: Tensor) -> Proposals:
        grid = self.backbone(self.voxels(points))
        cells = (grid.indices[:, 2:].flip(1) + 0.5) * CELL_SIZE - self.radius
        shift, lift, stretch, axes = self.box(grid.features).split([2, 1, 3, 2], 1)
        z, sizes = self.typical_car[0] + lift, self.typical_car[1:] * stretch.exp()
        yaw = torch.atan2(axes[:, 1:], axes[:, :1]) / 2
        boxes = torch.cat([cells + shift, z, sizes, yaw], 1)
        return Proposals(cells, self.score(grid.features)[:, 0], boxes, axes)


class Predictor(nn.Module):
    """A detector with its NMS, from a scan to a fixed number of slots."""

    def __init__(self, detector: Detector, slots: int = 32) -> None:
        super().__init__()
        self.detector, self.slots = detector, slots

    def forward(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """Boxes [slots, 7] and their falling scores [slots]. Spare slots hold zeros."""
        proposals = self.detector(points)
        boxes, scores = proposals.boxes, proposals.logits.sigmoid()
        kept = voxops.nms_padded(boxes, scores, 0.05, max_count=self.slots, score_threshold=0.05)
        # A spare slot is -1, and so picks the row of zeros that is added at the end.
        return nn.functional.pad(boxes, (0, 0, 0, 1))[kept], nn.functional.pad(scores, (0, 1))[kept]


def detection_loss(proposals: Proposals, cars: Tensor) -> Tensor:
    """A cell that touches one of the cars [K, 7] should propose it. There must be a car."""
    unturned_square = proposals.cells.new_tensor([CELL_SIZE, CELL_SIZE, 0])
    squares = torch.cat([proposals.cells, unturned_square.expand(len(proposals.cells), 3)], 1)
    cover, owner = voxops.box_overlap(squares, cars[:, FOOTPRINT], "iof").max(1)
    on_car = cover > 0
    boxes, wanted = proposals.boxes[on_car], cars[owner[on_car]]

    iou = voxops.box_overlap(boxes, wanted, aligned=True)
    # The IoU has no slope for a box that misses its car, and little for one that lies across it.
    wanted_axes = torch.stack([(2 * wanted[:, 6]).cos(), (2 * wanted[:, 6]).sin()], 1)
    errors = torch.cat([boxes[:, :3] - wanted[:, :3], proposals.axes[on_car] - wanted_axes], 1)
    box_loss = (1 - iou).sum() + 0.25 * errors.abs().sum()

    # Scores learn the IoU, so that NMS keeps the best of a car's boxes.
    quality = torch.zeros_like(cover).masked_scatter(on_car, iou.detach())
    score_loss = nn.functional.binary_cross_entropy_with_logits(
        proposals.logits, quality, reduction="sum"
    )
    return (box_loss + score_loss) / max(len(boxes), 1)
