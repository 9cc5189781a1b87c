"""The sparse tensor."""

import enum
from typing import Any

import torch
from torch import Tensor

from voxops._grid.pairs import IndicePairs
from voxops._grid.rows import Rows
from voxops._grid.tensor import GridTensor
from voxops._runtime.arguments import Ints, check_tensors
from voxops._runtime.native import ops
from voxops._runtime.opaque import opaque
from voxops._runtime.tracing import sizes_agree

__all__ = ["ConvAlgo", "SparseConvTensor"]


class ConvAlgo(enum.Enum):
    """Layers accept it, and choose their kernels themselves."""

    Native = 0
    MaskImplicitGemm = 1
    MaskSplitImplicitGemm = 2


class SparseConvTensor(GridTensor):
    """Features [N, C] at int32 indices [N, 1 + D], on `batch_size` grids of `spatial_shape` cells.

    Nothing is copied, sorted or merged. Any attribute may be assigned, and `indices` may be edited
    in place. `indice_dict` holds the pairs of the keyed layers that led here. The other optional
    arguments are kept as attributes, and have no effect.
    """

    thrust_allocator: Any = None
    int8_scale: Any = None
    _timer: Any = None

    def __init__(
        self,
        features: Tensor,
        indices: Tensor,
        spatial_shape: Ints,
        batch_size: int,
        grid: Tensor | None = None,
        voxel_num: Tensor | None = None,
        indice_dict: dict[Any, IndicePairs] | None = None,
        benchmark: bool = False,
        permanent_thrust_allocator: bool = False,
        enable_timer: bool = False,
        force_algo: ConvAlgo | None = None,
    ) -> None:
        super().__init__(features, indices, spatial_shape, batch_size, grid)
        if indice_dict is not None:
            self.indice_dict = indice_dict
        self.voxel_num, self.benchmark, self.force_algo = voxel_num, benchmark, force_algo
        self.benchmark_record: dict[str, Any] = {}

    @classmethod
    def from_dense(cls, x: Tensor) -> "SparseConvTensor":
        """The cells of `x` [B, *spatial_shape, C] with a channel that is not 0, row-major."""
        check_tensors(x=x)
        if x.dim() < 3:
            raise ValueError(f"x must be [B, *spatial_shape, C], got shape {list(x.shape)}")
        indices, columns = x.ne(0).any(-1).nonzero().int().contiguous(), x.dim() - 1
        features = ops._from_dense.default(x, indices, [0] * columns, [1] * columns, False)
        return cls(features, indices, x.shape[1:-1], x.shape[0])

    @opaque
    def replace_feature(self, feature: Tensor) -> "SparseConvTensor":
        """A tensor with these features, which shares `indices` and `indice_dict`."""
        if not isinstance(feature, Tensor):
            check_tensors(feature=feature)
        return self._sibling(feature)

    def shadow_copy(self) -> "SparseConvTensor":
        return self.replace_feature(self._features)

    def select_by_index(self, valid_indices: Tensor) -> "SparseConvTensor":
        """The rows with these numbers, or where this mask is true. The result has no keys."""
        rows = Rows.checked(self.indices[valid_indices])
        selected = self._successor(self._features[valid_indices], rows, self.spatial_shape)
        selected.indice_dict = {}
        return selected

    def minus(self) -> "SparseConvTensor":
        return self.replace_feature(-self._features)

    def __add__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        """Adds features row by row, whatever the indices."""
        if isinstance(other, SparseConvTensor):
            check_same_rows([self, other])
            other = other._features
        if not isinstance(other, Tensor):
            return NotImplemented
        return self.replace_feature(self._features + other)

    __radd__ = __add__

    def __iadd__(self, other: "SparseConvTensor | Tensor") -> "SparseConvTensor":
        """The earlier features stay as they are, since gradients or other tensors may need them."""
        self._features = (self + other)._features
        return self


def check_same_rows(tensors: list[SparseConvTensor]) -> None:
    """Row by row, one row would silently be broadcast."""
    counts = [x.features.shape[0] for x in tensors]
    if not all(sizes_agree(count, counts[0]) for count in counts):
        raise ValueError(f"the tensors' features must have equally many rows, got {counts}")


torch.serialization.add_safe_globals([ConvAlgo, SparseConvTensor])
