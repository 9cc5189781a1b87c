"""Pooling over windows, and over whole samples."""

from typing import ClassVar

from torch import Tensor

from voxops._grid.layers import WindowLayer, check_grid_tensor
from voxops._runtime.arguments import Ints
from voxops._runtime.opaque import opaque
from voxops._sparse.rows import reduced
from voxops.spconv._keys import output_of, pairs_for
from voxops.spconv._voxel_count import CountsVoxels
from voxops.spconv.core import ConvAlgo, SparseConvTensor
from voxops.spconv.modules import SparseModule

__all__ = [
    "SparseAvgPool1d",
    "SparseAvgPool2d",
    "SparseAvgPool3d",
    "SparseGlobalAvgPool",
    "SparseGlobalMaxPool",
    "SparseMaxPool1d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseMaxPool4d",
]


class _Pooling(WindowLayer, CountsVoxels, SparseModule):
    """The output has the rows of a `SparseConv` of the same geometry, and only the inputs that are
    present count. `stride` is `kernel_size` unless it is given."""

    _NDIM: ClassVar[int]
    _REDUCE: ClassVar[str]

    def __init__(
        self,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        indice_key: str | None = None,
        algo: ConvAlgo | None = None,
        record_voxel_count: bool = False,
        name: str | None = None,
    ) -> None:
        stride = kernel_size if stride is None else stride
        super().__init__(self._NDIM, kernel_size, stride, padding, dilation)
        self.indice_key, self.algo, self.name = indice_key, algo, name
        self._start_count(record_voxel_count)

    @opaque
    def forward(self, input: SparseConvTensor) -> SparseConvTensor:
        self._check_input(input)
        pairs = pairs_for(input, self.indice_key, self._moving_window("strided"))
        features = pairs.pool(input.features, self._REDUCE)
        self._count(features)
        return output_of(input, self.indice_key, pairs, features)


class _MaxPool(_Pooling):
    _REDUCE = "max"


class _AvgPool(_Pooling):
    _REDUCE = "mean"


class _GlobalPooling(SparseModule):
    """A plain [batch_size, C] tensor. A sample with no rows gets zeros."""

    _REDUCE: ClassVar[str]

    @opaque
    def forward(self, input: SparseConvTensor) -> Tensor:
        check_grid_tensor(input)
        input._check_attributes()
        samples = input.indices[:, 0]
        # Reductions skip the rows of group -1.
        groups = samples.where((samples >= 0) & (samples < input.batch_size), -1)
        return reduced(input.features, groups, input.batch_size, self._REDUCE)


class SparseGlobalMaxPool(_GlobalPooling):
    _REDUCE = "max"


class SparseGlobalAvgPool(_GlobalPooling):
    _REDUCE = "mean"


class SparseMaxPool1d(_MaxPool):
    _NDIM = 1


class SparseMaxPool2d(_MaxPool):
    _NDIM = 2


class SparseMaxPool3d(_MaxPool):
    _NDIM = 3


class SparseMaxPool4d(_MaxPool):
    _NDIM = 4


class SparseAvgPool1d(_AvgPool):
    _NDIM = 1


class SparseAvgPool2d(_AvgPool):
    _NDIM = 2


class SparseAvgPool3d(_AvgPool):
    _NDIM = 3
