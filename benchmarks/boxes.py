"""Times the box operators on usual and on extreme arrangements of car-sized boxes."""

import math
from collections.abc import Iterator
from functools import partial

import torch
from torch import Tensor

import voxops
from timing import Call, Line, main, with_backward
from voxops._tools.demo.stages import Grid

CAR = (3.9, 1.6, 1.56)
SCATTER = (0.3, 0.3, 0.1, 0.2, 0.1, 0.1, 0.1)
"""How much a detector's proposals for one object differ, in each column of a box."""


def proposals(centres: Tensor, count: int) -> Tensor:
    """[count, 7]: boxes that take the `centres` [K, 3] in turn."""
    generator = torch.Generator().manual_seed(0)
    yaws = torch.rand(len(centres), 1, generator=generator) * math.tau
    objects = torch.cat([centres.cpu(), torch.tensor(CAR).expand(len(centres), 3), yaws], 1)
    noise = torch.randn(count, 7, generator=generator) * torch.tensor(SCATTER)
    return (objects[torch.arange(count) % len(centres)] + noise).to(centres.device)


def arrangements(points: Tensor, count: int) -> Iterator[tuple[str, Tensor]]:
    objects = points[torch.randperm(len(points), generator=torch.Generator().manual_seed(0))[:100]]
    side = torch.arange(math.isqrt(count) + 1).to(points) * 10
    yield "usual", proposals(objects, count)
    yield "apart", proposals(torch.cartesian_prod(side, side, side[:1]), count)
    yield "one spot", proposals(objects[:1], count)
    yield "ten times", proposals(objects, 10 * count)


def among_boxes(scan: Tensor, _: Grid) -> Iterator[Line]:
    for name, boxes in arrangements(scan[:, :3], 2000):
        yield f"box_overlap, {name}", {"voxops": partial(voxops.box_overlap, boxes, boxes[:2000])}
    for name, boxes in arrangements(scan[:, :3], 4096):
        scores = torch.rand(len(boxes), generator=torch.Generator().manual_seed(0)).to(boxes)
        yield f"nms, {name}", {"voxops": partial(voxops.nms, boxes, scores, 0.5)}


def with_points(scan: Tensor, _: Grid) -> Iterator[Line]:
    points = scan[:, :3].contiguous()
    features = torch.randn(len(points), 16, device=points.device, requires_grad=True)
    for name, boxes in arrangements(points, 200):
        cells = partial(voxops.roi_aware_pool, points, features, boxes, 14)
        calls: dict[str, Call] = {
            "points_in_boxes": partial(voxops.points_in_boxes, points, boxes),
            "points_in_boxes_mask": partial(voxops.points_in_boxes_mask, points, boxes),
            "roi_aware_pool": with_backward(cells, features),
            "roi_point_pool": partial(voxops.roi_point_pool, points, features.detach(), boxes, 512),
        }
        for function, call in calls.items():
            yield f"{function}, {name}", {"voxops": call}


if __name__ == "__main__":
    main(__doc__, among_boxes, with_points)
