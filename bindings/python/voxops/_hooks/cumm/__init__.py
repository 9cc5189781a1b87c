"""The package `cumm`, in whose tensors spconv's voxel generators take their points."""

from voxops._hooks.cumm import tensorview

__all__ = ["tensorview"]
