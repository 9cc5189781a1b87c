"""A small data set in KITTI's format: cars on a flat road, ahead of a scanner and a camera."""

import itertools
import math
from pathlib import Path

import numpy as np
from PIL import Image

ROAD = -1.7  # Its height, as seen from the scanner.
IMAGE_SIZE = (1242, 375)
PROJECTION = np.array([[400.0, 0, 621, 0], [0, 400, 150, 0], [0, 0, 1, 0]])
# The scanner's axes point ahead, left and up; the camera's right, down and ahead.
SCANNER_TO_CAMERA = np.array([[0.0, -1, 0, 0], [0, 0, -1, 0], [1, 0, 0, 0]])


def park_cars(random):
    """Rows (x, y, length, width, height, yaw), far enough apart not to touch."""
    places = np.array(list(itertools.product([8.0, 14.0], [-3.2, 3.2])))
    places += random.uniform(-0.6, 0.6, places.shape)
    sizes = np.array([3.9, 1.6, 1.56]) * random.uniform(0.92, 1.08, (len(places), 3))
    return np.hstack([places, sizes, random.uniform(-math.pi, math.pi, (len(places), 1))])


def on_car(car, unit_points):
    """Points of the cube from -0.5 to 0.5, moved onto the car's box."""
    x, y, length, width, height, yaw = car
    turn = [[math.cos(yaw), math.sin(yaw), 0], [-math.sin(yaw), math.cos(yaw), 0], [0, 0, 1]]
    return unit_points * [length, width, height] @ turn + [x, y, ROAD + height / 2]


def scan(cars, random):
    """[N, 4]: points on the road, and brighter ones on the faces of each car."""
    parts = [random.uniform([4, -6.4, ROAD - 0.02, 0], [18, 6.4, ROAD + 0.02, 0.2], (300, 4))]
    for car in cars:
        inside = random.uniform(-1, 1, (250, 3))
        faces = 0.49 * inside / np.abs(inside).max(1, keepdims=True)
        parts.append(np.hstack([on_car(car, faces), random.uniform(0.5, 1, (len(faces), 1))]))
    return np.vstack(parts).astype(np.float32)


def label(car):
    x, y, length, width, height, yaw = car
    corners = on_car(car, np.array(list(itertools.product([-0.5, 0.5], repeat=3))))
    pixels = corners @ SCANNER_TO_CAMERA[:, :3].T @ PROJECTION[:, :3].T
    pixels = (pixels[:, :2] / pixels[:, 2:]).clip(0, IMAGE_SIZE)
    rotation = math.remainder(-yaw - math.pi / 2, 2 * math.pi)
    seen_from_camera = rotation + math.atan2(y, x)
    box = [height, width, length, -y, -ROAD, x, rotation]
    return "Car 0 0 " + _numbers([seen_from_camera, *pixels.min(0), *pixels.max(0), *box])


def _numbers(values):
    return " ".join(f"{value:.4f}" for value in np.ravel(values))


def write(root: Path, scenes: int):
    """The same scenes serve for training, validation and testing."""
    matrices = {f"P{camera}": PROJECTION for camera in range(4)}
    matrices |= {"R0_rect": np.eye(3), "Tr_velo_to_cam": SCANNER_TO_CAMERA}
    matrices |= {"Tr_imu_to_velo": np.eye(3, 4)}
    calibration = "\n".join(f"{name}: {_numbers(matrix)}" for name, matrix in matrices.items())
    names = [f"{scene:06}" for scene in range(scenes)]

    training, random = root / "training", np.random.default_rng(0)
    for folder in ("calib", "image_2", "label_2", "planes", "velodyne"):
        (training / folder).mkdir(parents=True)
    for name in names:
        cars = park_cars(random)
        scan(cars, random).tofile(training / f"velodyne/{name}.bin")
        (training / f"label_2/{name}.txt").write_text("\n".join(map(label, cars)))
        (training / f"calib/{name}.txt").write_text(calibration)
        (training / f"planes/{name}.txt").write_text(f"# Plane\nWidth 4\nHeight 1\n0 -1 0 {-ROAD}")
        Image.new("RGB", IMAGE_SIZE).save(training / f"image_2/{name}.png")
    (root / "testing").symlink_to(training)
    (root / "ImageSets").mkdir()
    for split in ("train", "val", "test"):
        (root / f"ImageSets/{split}.txt").write_text("\n".join(names))
