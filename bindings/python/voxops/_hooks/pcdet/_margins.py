"""OpenPCDet counts a point as inside a box when it lies a little beyond one of the four sides."""

from torch import Tensor

from voxops._runtime.arguments import widened

GPU_MARGIN = 1e-5
CPU_MARGIN = 1e-2


def with_margin(boxes: Tensor, margin: float) -> Tensor:
    """Boxes [..., 7] with each side moved outwards. The top and the bottom stay."""
    grown = widened(boxes.detach()).clone()
    grown[..., 3:5].add_(2 * margin)
    return grown
