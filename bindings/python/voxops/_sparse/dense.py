"""Sparse tensors as torch's dense and COO tensors."""

import torch
from torch import Tensor

from voxops._ops.quantize import unique_rows
from voxops._runtime.arguments import Ints, as_ints
from voxops._sparse.base import FeatureRows


def _corner(name: str, value: Ints, stride: Tensor) -> Tensor:
    corner = torch.tensor(as_ints(name, value.flatten() if isinstance(value, Tensor) else value))
    if len(corner) not in (1, len(stride)) or bool((corner % stride).any()):
        raise ValueError(
            f"{name} must hold {len(stride)} multiples of the tensor stride {stride.tolist()}, "
            f"got {corner.tolist()}"
        )
    return corner.expand(len(stride))


def _spacing(tensor_stride: list[int]) -> Tensor:
    return torch.tensor(tensor_stride).clamp_min(1)  # An origin map has stride 0.


def _indices(x: FeatureRows, name: str, low: Tensor, step: Tensor) -> tuple[Tensor, list[int]]:
    """Each row's int64 index (sample, x1, ..., xD), and the smallest shape that holds them."""
    positions = x.C[:, 1:] - low.to(x.device)
    cells = torch.cat([x.C[:, :1], positions // step.to(x.device)], 1)
    if len(cells) == 0:
        return cells, [0] * (1 + x.D)
    if int(cells.min()) < 0:
        raise ValueError(f"coordinates must not lie below {name} {low.tolist()} or sample 0")
    if bool((positions % step.to(x.device)).any()) and len(unique_rows(cells).index) < len(cells):
        raise ValueError(
            "several coordinates share a cell of the tensor stride; do not contract it"
        )
    return cells, (cells.amax(0) + 1).tolist()


def to_grid(
    x: FeatureRows,
    tensor_stride: list[int],
    shape: torch.Size | None,
    min_coordinate: Ints | None,
    contract: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    stride = _spacing(tensor_stride)
    low = _corner("min_coordinate", 0 if min_coordinate is None else min_coordinate, stride)
    cells, extent = _indices(
        x, "min_coordinate", low, stride if contract else torch.ones_like(stride)
    )
    if shape is None and len(x) == 0:
        raise ValueError("an empty tensor needs a shape")
    sizes = extent if shape is None else [*shape[:1], *shape[2:]]
    if len(sizes) != len(extent) or any(a < b for a, b in zip(sizes, extent, strict=True)):
        needed = [extent[0], x.shape[1], *extent[1:]]
        raise ValueError(f"shape must be at least {needed}, got {shape}")
    grid = x.F.new_zeros(sizes[0], x.shape[1], *sizes[1:])
    grid.movedim(1, -1)[cells.unbind(1)] = x.F
    return grid, low.int()[None], torch.tensor(tensor_stride, dtype=torch.int32)


def to_coo(
    x: FeatureRows,
    tensor_stride: list[int],
    min_coords: Ints | None,
    max_coords: Ints | None,
    contract: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    stride = _spacing(tensor_stride)
    step = stride if contract else torch.ones_like(stride)
    if min_coords is None:
        min_coords = x.C[:, 1:].amin(0).cpu() // stride * stride if len(x) else 0
    low = _corner("min_coords", min_coords, stride)
    cells, extent = _indices(x, "min_coords", low, step)
    if max_coords is not None:
        sizes = (_corner("max_coords", max_coords, stride) - low) // step + 1
        if bool((sizes < torch.tensor(extent[1:])).any()):
            raise ValueError(f"coordinates must not lie above max_coords {max_coords}")
        extent[1:] = sizes.tolist()
    # The cells are in range. sparse_coo_tensor warns of unchecked ones whatever it is told.
    coo = torch.ops.aten._sparse_coo_tensor_unsafe(cells.T, x.F, (*extent, x.shape[1]))
    return coo, (low // step).int(), torch.tensor(tensor_stride, dtype=torch.int32)
