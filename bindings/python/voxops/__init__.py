"""Point-cloud and sparse-voxel operators for PyTorch. A call runs on its tensors' device."""

from voxops import nn
from voxops._backends import Backend, backends, load_backend
from voxops._backends import load_installed_backends as _load_installed_backends
from voxops._build_info import VERSION as __version__
from voxops._naming import publish_classes as _publish_classes
from voxops._quantize import Quantized, UniqueRows, quantize, unique_rows
from voxops._scatter import Grouping, Scattered, dynamic_scatter, group_points
from voxops._voxelize import Voxels, dynamic_voxelize, hard_voxelize

__all__ = [
    "Backend",
    "Grouping",
    "Quantized",
    "Scattered",
    "UniqueRows",
    "Voxels",
    "__version__",
    "backends",
    "dynamic_scatter",
    "dynamic_voxelize",
    "group_points",
    "hard_voxelize",
    "load_backend",
    "nn",
    "quantize",
    "unique_rows",
]
_publish_classes(__name__)
# Loading now, and not at the first call, lets forked workers inherit the backends.
_load_installed_backends()
