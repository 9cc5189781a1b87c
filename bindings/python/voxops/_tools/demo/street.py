"""A generated LiDAR sweep: rays from a spinning sensor, cast into a street of boxes."""

from typing import Any

import numpy as np
import numpy.typing as npt

Scan = npt.NDArray[np.floating[Any]]

_SENSOR_HEIGHT = 1.8
_MAX_RANGE = 70.0


def _boxes(rng: np.random.Generator) -> tuple[Scan, list[int]]:
    """The low and high corners [boxes, 2, 3] of houses, cars and poles, and the cars' rows.

    The road is at z = 0.
    """
    boxes: list[list[list[Any]]] = []
    car_rows = []
    for side in (-1, 1):
        x = -_MAX_RANGE
        while x < _MAX_RANGE:
            length, front = rng.uniform(8, 18), rng.uniform(12, 17)
            if not 4 < x + length / 2 < 26:  # Leave a crossing open.
                boxes.append([[x, side * front, 0], [x + length, side * 35, rng.uniform(5, 14)]])
            x += length + rng.uniform(0, 5)
        for x in np.arange(-60.0, 60.0, 6.5):
            if rng.random() < 0.4:
                car_rows.append(len(boxes))
                boxes.append([[x, side * 5.2, 0.2], [x + 4.3, side * 7, rng.uniform(1.4, 1.9)]])
        boxes += [[[x, side * 9, 0], [x + 0.3, side * 9.3, 6]] for x in range(-57, 60, 12)]
    for x, y in ((11, -2.8), (-19, 1), (31, 1.2)):
        car_rows.append(len(boxes))
        boxes.append([[x, y, 0.2], [x + 4.5, y + 1.8, 1.5]])
    return np.sort(np.array(boxes), axis=1), car_rows


def generate_street(beams: int = 96, steps: int = 2048, seed: int = 0) -> Scan:
    """float32 [N, 4]: x, y, z in metres around the sensor, and intensity, beam by beam."""
    rng = np.random.default_rng(seed)
    boxes, _ = _boxes(rng)
    pitch = np.radians(np.linspace(-22, 6, beams))[:, None]
    yaw = np.linspace(0, 2 * np.pi, steps, endpoint=False) + 1e-4
    rays = np.stack(
        np.broadcast_arrays(np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch))
    ).reshape(3, -1)

    with np.errstate(divide="ignore"):
        inverse = 1 / rays
    distance = np.where(rays[2] < 0, -_SENSOR_HEIGHT * inverse[2], np.inf)
    intensity = np.full(distance.shape, 0.15)
    for corners in boxes - [0, 0, _SENSOR_HEIGHT]:
        low, high = corners[:, :, None] * inverse
        enters, leaves = np.minimum(low, high).max(axis=0), np.maximum(low, high).min(axis=0)
        hit = (enters > 0) & (enters < leaves) & (enters < distance)
        distance[hit], intensity[hit] = enters[hit], rng.uniform(0.3, 0.9)

    seen = distance < _MAX_RANGE
    measured = distance[seen] + rng.normal(0, 0.02, int(seen.sum()))
    return np.column_stack([(rays[:, seen] * measured).T, intensity[seen]]).astype(np.float32, "C")


def street_cars(seed: int = 0) -> Scan:
    """float32 [K, 7]: the boxes of the cars in that seed's street, also those that no ray hits."""
    boxes, car_rows = _boxes(np.random.default_rng(seed))
    low, high = (boxes[car_rows] - [0, 0, _SENSOR_HEIGHT]).swapaxes(0, 1)
    return np.column_stack([(low + high) / 2, high - low, np.zeros(len(low))]).astype(np.float32)
