"""Sparse tensors on a bounded grid, whose indices count the cells of the current level.

This is the engine of `voxops.spconv` and of mmcv's older sparse layers. It is a front of the
coordinate manager, like `_sparse`, and has neither kernels nor a cache of its own.
"""
