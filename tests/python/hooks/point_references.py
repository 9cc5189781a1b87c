"""Sampling and search in one cloud, in plain Python, for the tests of frameworks' adapters."""

import itertools
import math

import torch


def lattice_points(*shape):
    """float32 [*shape, 3]. Their squared distances are exact, and often equal."""
    return torch.randint(-8, 9, (*shape, 3)) / 4


def spans(counts):
    """The rows of each stacked sample."""
    ends = itertools.accumulate(counts, initial=0)
    return [slice(start, stop) for start, stop in itertools.pairwise(ends)]


def squared_distances(points, query):
    return (points - query).square().sum(1).tolist()


def farthest(points, count):
    picks, nearest = [], [math.inf] * len(points)
    for _ in range(count):
        picks.append(nearest.index(max(nearest)))
        nearest = list(map(min, nearest, squared_distances(points, points[picks[-1]])))
    return picks


def nearest(points, query, k):
    """At most k pairs of a squared distance and a row."""
    return sorted(zip(squared_distances(points, query), itertools.count()))[:k]


def in_ball(points, query, radius):
    return [row for row, d in enumerate(squared_distances(points, query)) if d < radius**2]


def padded(values, length, filler):
    return (values + [filler] * length)[:length]
