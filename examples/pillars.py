"""A dynamic pillar encoder: points become a bird's-eye image, in which a masked convolution finds
the pillars of one class.

    python examples/pillars.py [--scans FOLDER --label 3]
"""

import argparse

import torch
from torch import Tensor, nn
from tqdm import trange

import scenes
import voxops
import voxops.minkowski as ME
from labelled_scans import CLASS_MASK

# The image is dense. At this size each of its copies in a training step takes 0.8 GB.
MOST_PILLARS = 1 << 23


class PillarEncoder(nn.Module):
    """Keeps every point: there is no limit per pillar, and so no padding."""

    def __init__(self, size: float, low: list[float], high: list[float], channels: int) -> None:
        super().__init__()
        self.voxelize = voxops.nn.DynamicVoxelization([size, size, high[2] - low[2]], low + high)
        self.embed = nn.Sequential(nn.Linear(4, channels), nn.BatchNorm1d(channels), nn.ReLU())

    def forward(self, clouds: list[Tensor]) -> tuple[Tensor, voxops.Grouping]:
        """The image [samples, channels, y, x], and which points each occupied pillar holds."""
        points = torch.cat(clouds)[:, :3]
        means = voxops.dynamic_scatter(points, self.voxelize(clouds), "mean")
        pillars = means.grouping
        offsets = points - means.features[pillars.point_to_voxel]
        features = self.embed(torch.cat([points[:, 2:], offsets], 1))
        pooled = voxops.dynamic_scatter(features, pillars, "max").features  # No second sort.
        image = pooled.new_zeros(len(clouds), *self.voxelize.grid_shape[1:], pooled.shape[1])
        image[places(pillars)] = pooled
        return image.permute(0, 3, 1, 2), pillars


def places(pillars: voxops.Grouping) -> tuple[Tensor, Tensor, Tensor]:
    sample, _, y, x = pillars.coords.T
    return sample, y, x


class Detector(nn.Module):
    def __init__(
        self, size: float, low: list[float], high: list[float], channels: int = 24
    ) -> None:
        super().__init__()
        self.encoder = PillarEncoder(size, low, high, channels)
        self.context = voxops.nn.MaskedConv2d(channels, channels, 3, padding=2, dilation=2)
        self.head = voxops.nn.MaskedConv2d(channels, 1, 3, padding=1)

    def forward(self, clouds: list[Tensor]) -> tuple[Tensor, voxops.Grouping]:
        """A score for each occupied pillar. Empty ones cost nothing."""
        image, pillars = self.encoder(clouds)
        occupied = torch.zeros_like(image[:, 0], dtype=torch.bool)
        occupied[places(pillars)] = True
        scores = self.head(self.context(image, occupied).relu(), occupied)
        return scores[:, 0][places(pillars)], pillars


def bounds(data: list[scenes.Scene], pillar_size: float) -> tuple[list[float], list[float]]:
    """The low and high corners of a box around all the points, if its image fits in memory."""
    low, high = torch.cat([points[:, :3] for points, _ in data]).aminmax(dim=0)
    width, depth, _ = (high - low).tolist()
    if (width + pillar_size) * (depth + pillar_size) > MOST_PILLARS * pillar_size**2:
        raise SystemExit(
            f"the scans span {width:,.0f} x {depth:,.0f}, which is more than {MOST_PILLARS:,} "
            f"pillars of size {pillar_size:g}. Give each tile a file of its own, remove stray "
            "points, or raise --pillar-size"
        )
    return (low - pillar_size).tolist(), (high + pillar_size).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    scenes.add_arguments(parser)
    parser.add_argument("--label", type=int, default=scenes.CLASSES.index("car"))
    parser.add_argument("--pillar-size", type=float, default=0.4)
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--device", default="cuda" if ME.is_cuda_available() else "cpu")
    options = parser.parse_args()
    training, held_out = scenes.load(
        options.scans, columns=options.columns, keep_instances=options.label > CLASS_MASK
    )
    if not any((labels == options.label).any() for _, labels in training + held_out):
        raise SystemExit(f"no point has the label {options.label}; choose a class with --label")
    torch.manual_seed(0)
    model = Detector(options.pillar_size, *bounds(training + held_out, options.pillar_size))
    optimizer = torch.optim.Adam(model.to(options.device).parameters(), 0.005)

    def scores_and_truth(batch: list[scenes.Scene]) -> tuple[Tensor, Tensor]:
        scores, pillars = model([points.to(options.device) for points, _ in batch])
        wanted = torch.cat([labels == options.label for _, labels in batch]).to(scores)
        return scores, voxops.dynamic_scatter(wanted[:, None], pillars, "max").features[:, 0]

    for step in trange(options.steps, desc="training"):
        optimizer.zero_grad()
        batch = [training[step % len(training)]]
        nn.functional.binary_cross_entropy_with_logits(*scores_and_truth(batch)).backward()
        optimizer.step()
    model.eval()
    with torch.inference_mode():
        results = [scores_and_truth([scene]) for scene in held_out]  # One image at a time.
    found, truth = (torch.cat(values) > 0 for values in zip(*results, strict=True))
    iou = (found & truth).sum() / (found | truth).sum()
    print(f"held-out IoU {iou:.3f} in {len(truth):,} pillars")


if __name__ == "__main__":
    main()
