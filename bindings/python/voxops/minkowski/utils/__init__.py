"""MinkowskiEngine's helpers for data loading and initialisation."""

from voxops.minkowski.utils import collation, gradcheck, hashing, init, quantization
from voxops.minkowski.utils.collation import (
    SparseCollation,
    batch_sparse_collate,
    batched_coordinates,
    sparse_collate,
)
from voxops.minkowski.utils.hashing import fnv_hash_vec, ravel_hash_vec
from voxops.minkowski.utils.init import kaiming_normal_
from voxops.minkowski.utils.quantization import sparse_quantize, unique_coordinate_map
from voxops.minkowski.utils.summary import summary

__all__ = [
    "SparseCollation",
    "batch_sparse_collate",
    "batched_coordinates",
    "collation",
    "fnv_hash_vec",
    "gradcheck",
    "hashing",
    "init",
    "kaiming_normal_",
    "quantization",
    "ravel_hash_vec",
    "sparse_collate",
    "sparse_quantize",
    "summary",
    "unique_coordinate_map",
]
