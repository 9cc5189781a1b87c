"""Generated LiDAR sweeps of a street, with the boxes of their cars.

It borrows the street of `python -m voxops demo`, which is private and may change with any release.
In a project of your own, let `generate` load a sweep of your data set instead.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

import voxops
from voxops._tools.demo.street import generate_street, street_cars

RADIUS = 32.0
FEWEST_POINTS = 5
"""A car with fewer points counts as hidden, and has no box."""


class Sweep(NamedTuple):
    points: Tensor
    """[N, 4]: x, y and z in metres around the sensor, and the intensity."""
    cars: Tensor
    """[K, 7]: x, y, z, dx, dy, dz and yaw."""


def generate(seed: int) -> Sweep:
    """The part of a street within `RADIUS` of the sensor. The road and its cars point along x."""
    points = torch.from_numpy(generate_street(beams=32, steps=1024, seed=seed))
    points = points[points[:, :2].norm(dim=1) < RADIUS]
    cars = torch.from_numpy(street_cars(seed))
    # Noise puts half of a car's points just outside it, so the boxes grow by 5 cm on every side.
    grown = cars + torch.tensor([0, 0, 0, 0.1, 0.1, 0.1, 0])
    hits = voxops.points_in_boxes_mask(points[:, :3], grown).sum(0)
    return Sweep(points, cars[hits >= FEWEST_POINTS])


def turned(sweep: Sweep, angle: float) -> Sweep:
    """A copy that is turned about the sensor, from +x towards +y."""
    cos, sin = math.cos(angle), math.sin(angle)
    rotation = torch.tensor([[cos, sin], [-sin, cos]])
    points, cars = sweep.points.clone(), sweep.cars.clone()
    points[:, :2] @= rotation
    cars[:, :2] @= rotation
    cars[:, 6] += angle
    return Sweep(points, cars)
