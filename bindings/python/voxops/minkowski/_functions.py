"""MinkowskiEngine's autograd functions, which take features and keys in place of sparse tensors.

Here each is a class with only `apply`, whose gradients come from the operators that it calls. An
output key that is set names the output rows. One that is not set is filled.
"""

from collections.abc import Sequence

from torch import Tensor

import voxops
from voxops._ops.convolution import run_convolution
from voxops._ops.pool import run_pooling
from voxops._sparse import rows as row_moves
from voxops._sparse.key import CoordinateMapKey as Key
from voxops._sparse.manager import CoordinateManager as Manager
from voxops._sparse.modes import NumberedEnum
from voxops._sparse.target import Window
from voxops._sparse.tensor import SparseTensor
from voxops.minkowski._convolution import ConvolutionMode
from voxops.minkowski._kernel import KernelGenerator
from voxops.minkowski._pool import PoolingMode, on_target
from voxops.minkowski._rows import (
    MinkowskiBroadcastAddition,
    MinkowskiBroadcastMultiplication,
    MinkowskiInterpolation,
)
from voxops.minkowski._spmm import check_index, spmm


class BroadcastMode(NumberedEnum):
    ELEMENTWISE_ADDITON = 0  # Its spelling in MinkowskiEngine.
    ELEMENTWISE_MULTIPLICATION = 1


def _sparse(features: Tensor, key: Key, manager: Manager | None) -> SparseTensor:
    return SparseTensor(features, coordinate_map_key=key, coordinate_manager=manager)


def _if_set(key: Key | None) -> Key | None:
    return key if key is not None and key.is_key_set() else None


def _features_of(result: SparseTensor, out_key: Key | None) -> Tensor:
    if out_key is not None:
        out_key._become(result.coordinate_map_key)
    return result.F


def _window(generator: KernelGenerator, transposed: bool) -> Window:
    region, stride = generator._region._native, generator.kernel_stride
    return Window(region, stride, transposed, generator.expand_coordinates)


class MinkowskiConvolutionFunction:
    _transposed = False

    @classmethod
    def apply(
        cls,
        input_features: Tensor,
        kernel_weights: Tensor,
        kernel_generator: KernelGenerator,
        convolution_mode: ConvolutionMode,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        window, target = _window(kernel_generator, cls._transposed), _if_set(out_coordinate_map_key)
        y = run_convolution(x, kernel_weights, window, target=target, groups=1, bias=None)
        return _features_of(y, out_coordinate_map_key)


class MinkowskiConvolutionTransposeFunction(MinkowskiConvolutionFunction):
    _transposed = True


class MinkowskiLocalPoolingFunction:
    _transposed = False

    @classmethod
    def apply(
        cls,
        input_features: Tensor,
        pooling_mode: PoolingMode,
        kernel_generator: KernelGenerator,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        reduce = "sum" if cls._transposed else PoolingMode(pooling_mode)._reduce
        window = _window(kernel_generator, cls._transposed)
        y, _ = run_pooling(x, window, reduce, _if_set(out_coordinate_map_key))
        return _features_of(y, out_coordinate_map_key)


class MinkowskiLocalPoolingTransposeFunction(MinkowskiLocalPoolingFunction):
    """Like the layer, it sums whatever the mode."""

    _transposed = True


class MinkowskiGlobalPoolingFunction:
    @staticmethod
    def apply(
        input_features: Tensor,
        pooling_mode: PoolingMode,
        in_coordinate_map_key: Key,
        out_coordinate_map_key: Key | None = None,
        coordinate_manager: Manager | None = None,
    ) -> Tensor:
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        y = voxops.global_pool(x, PoolingMode(pooling_mode)._reduce)
        target = _if_set(out_coordinate_map_key)
        return _features_of(y if target is None else on_target(y, target), out_coordinate_map_key)


class MinkowskiDirectMaxPoolingFunction:
    @staticmethod
    def apply(
        in_map: Tensor, out_map: Tensor, in_feat: Tensor, out_nrows: int, is_sorted: bool = False
    ) -> Tensor:
        """Row r is the maximum of in_feat[in_map[i]] over the i where out_map[i] is r."""
        check_index("in_map", in_map, len(in_feat), out_map)
        check_index("out_map", out_map, out_nrows, in_map)
        return row_moves.reduced(row_moves.to_points(in_feat, in_map), out_map, out_nrows, "max")


class MinkowskiBroadcastFunction:
    @staticmethod
    def apply(
        input_features: Tensor,
        input_features_global: Tensor,
        operation_type: BroadcastMode,
        in_coords_key: Key,
        glob_coords_key: Key,
        coords_manager: Manager,
    ) -> Tensor:
        is_sum = BroadcastMode(operation_type) is BroadcastMode.ELEMENTWISE_ADDITON
        layer = MinkowskiBroadcastAddition() if is_sum else MinkowskiBroadcastMultiplication()
        x = _sparse(input_features, in_coords_key, coords_manager)
        return layer.forward(x, _sparse(input_features_global, glob_coords_key, coords_manager)).F


class MinkowskiPruningFunction:
    @staticmethod
    def apply(
        in_feat: Tensor,
        mask: Tensor,
        in_coords_key: Key,
        out_coords_key: Key | None = None,
        coords_manager: Manager | None = None,
    ) -> Tensor:
        x = _sparse(in_feat, in_coords_key, coords_manager)
        return _features_of(voxops.prune(x, mask), out_coords_key)


class MinkowskiUnionFunction:
    @staticmethod
    def apply(
        in_coords_keys: Sequence[Key],
        out_coords_key: Key,
        coordinate_manager: Manager,
        *in_feats: Tensor,
    ) -> Tensor:
        pairs = zip(in_feats, in_coords_keys, strict=True)
        terms = [_sparse(features, key, coordinate_manager) for features, key in pairs]
        return _features_of(voxops.union(terms), out_coords_key)


class MinkowskiInterpolationFunction:
    @staticmethod
    def apply(
        input_features: Tensor,
        tfield: Tensor,
        in_coordinate_map_key: Key,
        coordinate_manager: Manager | None = None,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The values, and for each corner that is present its row, its point and its weight."""
        x = _sparse(input_features, in_coordinate_map_key, coordinate_manager)
        values, (rows, points), weights = MinkowskiInterpolation(True, True).forward(x, tfield)
        return values, rows, points, weights


class MinkowskiInstanceNormFunction:
    @staticmethod
    def apply(
        in_feat: Tensor,
        in_coords_key: Key,
        glob_coords_key: Key | None = None,
        coords_manager: Manager | None = None,
        gpooling_mode: PoolingMode = PoolingMode.GLOBAL_AVG_POOLING_KERNEL,
    ) -> Tensor:
        x = _sparse(in_feat, in_coords_key, coords_manager)
        if glob_coords_key is not None:
            glob_coords_key._become(x.coordinate_manager.origin(in_coords_key))
        return voxops.instance_norm(x).F


class MinkowskiSPMMFunction:
    @staticmethod
    def apply(
        rows: Tensor,
        cols: Tensor,
        vals: Tensor,
        size: Sequence[int],
        mat: Tensor,
        cuda_spmm_alg: int = 1,
    ) -> Tensor:
        return spmm(rows, cols, vals, size, mat)


class MinkowskiSPMMAverageFunction:
    @staticmethod
    def apply(
        rows: Tensor, cols: Tensor, size: Sequence[int], mat: Tensor, cuda_spmm_alg: int = 1
    ) -> Tensor:
        """Row r is the mean of mat[cols[i]] over the i where rows[i] is r."""
        check_index("rows", rows, size[0], cols)
        check_index("cols", cols, min(size[1], len(mat)), rows)
        return row_moves.reduced(row_moves.to_points(mat, cols), rows, size[0], "mean")
