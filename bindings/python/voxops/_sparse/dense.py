"""Sparse tensors as torch's dense and COO tensors."""

from typing import Any

import torch
from torch import Tensor

from voxops._ops.quantize import unique_rows
from voxops._runtime.arguments import Ints, as_ints
from voxops._runtime.native import ops
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import is_traced, require
from voxops._sparse.base import FeatureRows
from voxops._sparse.key import CoordinateMapKey

_NEEDS_SHAPE = "an empty tensor needs a shape"


def _on_host(values: list[int]) -> Tensor:
    return torch.tensor(values, device="cpu").int()


def _spacing(tensor_stride: list[int]) -> list[int]:
    return [max(step, 1) for step in tensor_stride]  # An origin map has stride 0.


def _corner(name: str, value: Ints, stride: list[int]) -> list[int]:
    given = as_ints(name, value.flatten() if isinstance(value, Tensor) else value)
    corner = given * len(stride) if len(given) == 1 else given
    if len(corner) != len(stride) or any(c % step for c, step in zip(corner, stride, strict=True)):
        raise ValueError(
            f"{name} must hold {len(stride)} multiples of the tensor stride {stride}, got {given}"
        )
    return corner


def _indices(x: FeatureRows, name: str, low: list[int], step: list[int]) -> Tensor:
    """int64 [N, 1 + D]: each row's sample, and its cell on a grid that starts at `low`."""
    lows, steps = torch.tensor([[0, *low], [1, *step]], device=x.device)
    positions = x._coordinates - lows
    cells = positions // steps
    cells = require(cells, cells >= 0, f"coordinates must not lie below {name} {low} or sample 0")
    if max(step) > 1 and (is_traced(cells) or bool((positions % steps).any())):
        is_alone = unique_rows(cells).inverse == torch.arange(cells.shape[0], device=x.device)
        message = "several coordinates share a cell of the tensor stride; do not contract it"
        cells = require(cells, is_alone, message)
    return cells


def _extent(cells: Tensor) -> list[Any]:
    """The smallest shape that holds the cells, which is all zeros if there are none."""
    extent: list[Any] = torch.nn.functional.pad(cells + 1, (0, 0, 0, 1)).amax(0).tolist()
    for size in extent:
        torch._check(size >= 0)
    return extent


def _measured_sizes(
    x: FeatureRows, key: CoordinateMapKey, low: list[int], step: list[int], shape: torch.Size | None
) -> list[int]:
    """The grid's shape without its channels, from the bounds that the manager caches."""
    least, end, is_on_grid = x.coordinate_manager._native.bounds(key._native)
    axes = list(zip(least, end, [0, *low], [1, *step], strict=True))
    if len(x) == 0:
        if shape is None:
            raise ValueError(_NEEDS_SHAPE)
        extent = [0] * len(axes)
    else:
        starts_too_low = any(lowest < first for lowest, _, first, _ in axes)
        if starts_too_low or (max(step) > 1 and not is_on_grid):
            _indices(x, "min_coordinate", low, step)  # It raises unless each row has its own cell.
        extent = [(stop - 1 - first) // width + 1 for _, stop, first, width in axes]
    sizes = extent if shape is None else [*shape[:1], *shape[2:]]
    if len(sizes) != len(extent) or any(a < b for a, b in zip(sizes, extent, strict=True)):
        needed = [extent[0], x.shape[1], *extent[1:]]
        raise ValueError(f"shape must be at least {needed}, got {shape}")
    return sizes


def _traced_sizes(
    x: FeatureRows, low: list[int], step: list[int], shape: torch.Size | None
) -> tuple[Tensor, list[Any]]:
    """`_measured_sizes` for a traced program. It also returns coordinates that carry the checks."""
    cells = _indices(x, "min_coordinate", low, step)
    if shape is None:
        has_rows = torch.full((), cells.shape[0], device="cpu") > 0
        return require(x._coordinates, has_rows, _NEEDS_SHAPE), _extent(cells)
    sizes = [*shape[:1], *shape[2:]]
    if len(sizes) != cells.shape[1]:
        raise ValueError(f"shape must hold {1 + cells.shape[1]} sizes, got {shape}")
    fits = torch.stack([cells[:, axis] < size for axis, size in enumerate(sizes)])
    return require(x._coordinates, fits, "shape must be large enough for every row"), sizes


@opaque
def to_grid(
    x: FeatureRows,
    key: CoordinateMapKey,
    shape: torch.Size | None,
    min_coordinate: Ints | None,
    contract: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    tensor_stride, coordinates = key.get_tensor_stride(), x._coordinates
    stride = _spacing(tensor_stride)
    low = _corner("min_coordinate", 0 if min_coordinate is None else min_coordinate, stride)
    step = stride if contract else [1] * x.D
    if is_traced(coordinates):
        coordinates, sizes = _traced_sizes(x, low, step, shape)
    else:
        sizes = _measured_sizes(x, key, low, step, shape)
    grid = ops._to_dense.default(x.F, coordinates, [0, *low], [1, *step], sizes, True)
    return grid, _on_host(low)[None], _on_host(tensor_stride)


def to_coo(
    x: FeatureRows,
    tensor_stride: list[int],
    min_coords: Ints | None,
    max_coords: Ints | None,
    contract: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    stride = _spacing(tensor_stride)
    step = stride if contract else [1] * x.D
    if min_coords is None:
        least = x._coordinates[:, 1:].amin(0).tolist() if len(x) else [0] * x.D
        min_coords = [c // s * s for c, s in zip(least, stride, strict=True)]
    low = _corner("min_coords", min_coords, stride)
    cells = _indices(x, "min_coords", low, step)
    extent = _extent(cells)
    if max_coords is not None:
        high = _corner("max_coords", max_coords, stride)
        sizes = [(b - a) // s + 1 for a, b, s in zip(low, high, step, strict=True)]
        if any(size < needed for size, needed in zip(sizes, extent[1:], strict=True)):
            raise ValueError(f"coordinates must not lie above max_coords {max_coords}")
        extent[1:] = sizes
    # The cells are in range. sparse_coo_tensor warns of unchecked ones whatever it is told.
    coo = torch.ops.aten._sparse_coo_tensor_unsafe(
        cells.T, x.F, (*extent, x.shape[1]), device=x.device
    )
    first_cell = [c // s for c, s in zip(low, step, strict=True)]
    return coo, _on_host(first_cell), _on_host(tensor_stride)
