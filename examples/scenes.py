"""Labelled point clouds for the examples: generated streets, or a folder of the user's scans."""

import argparse
from pathlib import Path

import torch
from torch import Tensor

from labelled_scans import read_folder

CLASSES = ("ground", "building", "car", "pole", "tree")
HALF_WIDTH = 12.0
Scene = tuple[Tensor, Tensor]
"""float32 points [N, 3 or more], x, y and z first, and int64 labels [N]. -1 is unlabelled."""


def _box(count: int, *size: float) -> Tensor:
    """Points on the walls and roof of a box that stands on the origin, turned at random."""
    points = torch.rand(count, 3)
    faces = torch.randint(5, (count,))
    points[torch.arange(count), faces // 2] = (1 - faces % 2).float()
    points = (points - torch.tensor([0.5, 0.5, 0])) * torch.tensor(size)
    angle = torch.pi * torch.rand(())
    points[:, :2] @= torch.tensor([[angle.cos(), angle.sin()], [-angle.sin(), angle.cos()]])
    return points


def _tree() -> Tensor:
    crown = torch.nn.functional.normalize(torch.randn(500, 3)) * (1 + 0.5 * torch.rand(500, 1))
    return torch.cat([_box(60, 0.3, 0.3, 2), crown + torch.tensor([0, 0, 3.2])])


def generate(seed: int) -> Scene:
    """Objects on a tilted ground. Only their shapes tell them apart."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        makers = (
            lambda: _box(1500, 5, 4, 6),
            lambda: _box(400, 4, 1.8, 1.5),
            lambda: _box(120, 0.2, 0.2, 5),
            _tree,
        )
        plots = torch.cartesian_prod(*[torch.linspace(-0.75, 0.75, 4) * HALF_WIDTH] * 2)
        parts = [((2 * torch.rand(9000, 3) - 1) * torch.tensor([HALF_WIDTH, HALF_WIDTH, 0]), 0)]
        for plot, kind in zip(plots, torch.randperm(16).remainder(4).tolist(), strict=True):
            place = torch.nn.functional.pad(plot + 0.5 * torch.randn(2), (0, 1))
            parts.append((makers[kind]() + place, kind + 1))
        points = torch.cat([part for part, _ in parts])
        points[:, 2] += points[:, :2] @ (0.03 * torch.randn(2))
        labels = torch.cat([torch.full((len(part),), label) for part, label in parts])
        return points + 0.02 * torch.randn_like(points), labels


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scans", type=Path, help="a folder of scans with the columns x, y, z, ..., label"
    )
    parser.add_argument("--columns", type=int, help="float32 values per point in .bin scans")


def load(
    folder: Path | None,
    generated: int = 64,
    *,
    columns: int | None = None,
    keep_instances: bool = False,
) -> tuple[list[Scene], list[Scene]]:
    """The scenes to train on, and the eighth of them all that is held out.

    The keywords are those of `labelled_scans.read_folder`.
    """
    if folder is None:
        scenes = [generate(seed) for seed in range(generated)]
    else:
        scenes = read_folder(folder, columns, keep_instances)
    held_out = max(1, len(scenes) // 8)
    return scenes[held_out:], scenes[:held_out]
