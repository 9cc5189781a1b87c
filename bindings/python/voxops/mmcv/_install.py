from importlib import import_module

from voxops._hooks.finder import replace_wrappers
from voxops._hooks.install import install_packages
from voxops._hooks.table import WRAPPERS, Wrappers

_KERNELS = Wrappers(
    "mmcv._ext",
    "voxops.mmcv",
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
    "dynamic_point_to_voxel_forward",
    "dynamic_point_to_voxel_backward",
    "masked_im2col_forward",
    "masked_col2im_forward",
)
_FILES = ("mmcv.ops.voxelize", "mmcv.ops.scatter_points", "mmcv.ops.masked_conv")


def install() -> None:
    """Point the installed mmcv's voxelization, scatter and masked convolution at voxops.

    A compiled mmcv keeps its other operators. Names that were imported from it earlier keep mmcv's
    Python code, but run voxops' kernels. mmcv-lite gets every operator that voxops has.
    """
    install_packages(["mmcv"])
    try:
        extension, ops = map(import_module, ("mmcv._ext", "mmcv.ops"))
    except ImportError as error:
        raise ImportError(
            f"voxops.mmcv.install() needs mmcv or mmcv-lite ({error}). Without one, "
            "import the names from voxops.mmcv."
        ) from error
    replace_wrappers(extension, _KERNELS)
    for file in _FILES:
        replace_wrappers(import_module(file), WRAPPERS[file])
        replace_wrappers(ops, WRAPPERS[file])
