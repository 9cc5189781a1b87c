"""The KITTI metric's overlap, against polygons clipped in float64."""

import math

import numpy as np
import pytest

from voxops._hooks.rotate_iou import rotate_iou_gpu_eval
from voxops._testing.families.boxes import exact_overlap


def rectangles(seed, count):
    return np.random.default_rng(seed).uniform([0, 0, 1, 1, -4], [4, 4, 5, 2, 4], (count, 5))


@pytest.mark.parametrize("criterion", [-1, 0, 1, 2])
def test_each_criterion(criterion):
    boxes, queries = rectangles(0, 7), rectangles(1, 5)
    overlap = rotate_iou_gpu_eval(boxes, queries, criterion)
    mirror = np.array([1, -1, 1, 1, 1])  # In a mirror, the angle turns our way.
    shared = np.array(
        [[exact_overlap(a, b, "intersection") for b in queries * mirror] for a in boxes * mirror]
    )
    box_area, query_area = boxes[:, 2:3] * boxes[:, 3:4], queries[:, 2] * queries[:, 3]
    divisor = {-1: box_area + query_area - shared, 0: query_area, 1: box_area, 2: 1}[criterion]
    assert overlap.dtype == np.float32
    np.testing.assert_allclose(overlap, shared / divisor, atol=1e-5)
    np.testing.assert_array_equal(boxes, rectangles(0, 7))


def test_a_positive_angle_turns_x_towards_minus_y():
    plank = np.array([[0, 0, 10, 1, math.pi / 4]])
    specks = np.array([[2, -2, 0.1, 0.1, 0], [2, 2, 0.1, 0.1, 0]])
    np.testing.assert_allclose(rotate_iou_gpu_eval(plank, specks, 0), [[1, 0]], atol=1e-5)


def test_no_boxes():
    assert rotate_iou_gpu_eval(np.zeros(0), rectangles(0, 3)).shape == (0, 3)
    assert rotate_iou_gpu_eval(rectangles(0, 3), np.zeros((0, 5))).shape == (3, 0)
