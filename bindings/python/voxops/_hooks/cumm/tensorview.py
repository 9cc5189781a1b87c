"""`cumm.tensorview`. Our voxel generators take torch's tensors in place of its own."""

from torch import from_numpy

from voxops._hooks.lacking import lacking

__all__ = ["from_numpy"]
__getattr__ = lacking("cumm.tensorview", "the package cumm")
