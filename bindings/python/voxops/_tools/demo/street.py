"""A generated LiDAR sweep: rays from a spinning sensor, cast into a street of boxes."""

from typing import Any

import numpy as np
import numpy.typing as npt

Scan = npt.NDArray[np.floating[Any]]

_SENSOR_HEIGHT = 1.8
_MAX_RANGE = 70.0


def _boxes(rng: np.random.Generator) -> Scan:
    """[boxes, 2, 3]: the low and high corners of houses, cars and poles, with the road at z = 0."""
    boxes = []
    for side in (-1, 1):
        x = -_MAX_RANGE
        while x < _MAX_RANGE:
            length, front = rng.uniform(8, 18), rng.uniform(12, 17)
            if not 4 < x + length / 2 < 26:  # Leave a crossing open.
                boxes.append([[x, side * front, 0], [x + length, side * 35, rng.uniform(5, 14)]])
            x += length + rng.uniform(0, 5)
        for x in np.arange(-60.0, 60.0, 6.5):
            if rng.random() < 0.4:
                boxes.append([[x, side * 5.2, 0.2], [x + 4.3, side * 7, rng.uniform(1.4, 1.9)]])
        boxes += [[[x, side * 9, 0], [x + 0.3, side * 9.3, 6]] for x in range(-57, 60, 12)]
    boxes += [[[x, y, 0.2], [x + 4.5, y + 1.8, 1.5]] for x, y in ((11, -2.8), (-19, 1), (31, 1.2))]
    return np.sort(np.array(boxes), axis=1)


def generate_street(beams: int = 96, steps: int = 2048, seed: int = 0) -> Scan:
    """float32 [N, 4]: x, y, z in metres around the sensor, and intensity, beam by beam."""
    rng = np.random.default_rng(seed)
    pitch = np.radians(np.linspace(-22, 6, beams))[:, None]
    yaw = np.linspace(0, 2 * np.pi, steps, endpoint=False) + 1e-4
    rays = np.stack(
        np.broadcast_arrays(np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch))
    ).reshape(3, -1)

    with np.errstate(divide="ignore"):
        inverse = 1 / rays
    distance = np.where(rays[2] < 0, -_SENSOR_HEIGHT * inverse[2], np.inf)
    intensity = np.full(distance.shape, 0.15)
    for corners in _boxes(rng) - [0, 0, _SENSOR_HEIGHT]:
        low, high = corners[:, :, None] * inverse
        enters, leaves = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
        hit = (enters > 0) & (enters < leaves) & (enters < distance)
        distance[hit], intensity[hit] = enters[hit], rng.uniform(0.3, 0.9)

    seen = distance < _MAX_RANGE
    measured = distance[seen] + rng.normal(0, 0.02, int(seen.sum()))
    return np.column_stack([(rays[:, seen] * measured).T, intensity[seen]]).astype(np.float32, "C")
