"""MinkowskiEngine's helpers for data loading."""

from voxops.minkowski.utils import collation, quantization
from voxops.minkowski.utils.collation import (
    SparseCollation,
    batch_sparse_collate,
    batched_coordinates,
    sparse_collate,
)
from voxops.minkowski.utils.quantization import sparse_quantize, unique_coordinate_map

__all__ = [
    "SparseCollation",
    "batch_sparse_collate",
    "batched_coordinates",
    "collation",
    "quantization",
    "sparse_collate",
    "sparse_quantize",
    "unique_coordinate_map",
]
