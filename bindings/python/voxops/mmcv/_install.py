import importlib

_EXTENSION = (
    "dynamic_voxelize_forward",
    "hard_voxelize_forward",
    "dynamic_point_to_voxel_forward",
    "dynamic_point_to_voxel_backward",
    "masked_im2col_forward",
    "masked_col2im_forward",
)
_OPERATORS = {
    "voxelize": ("Voxelization", "voxelization"),
    "scatter_points": ("DynamicScatter", "dynamic_scatter"),
    "masked_conv": ("MaskedConv2d", "masked_conv2d"),
}


def install() -> None:
    """Point the installed mmcv's voxelization, scatter and masked convolution at voxops.

    Its other operators stay. Names that were imported from it earlier keep mmcv's Python code, but
    run voxops' kernels.
    """
    ours = importlib.import_module("voxops.mmcv")
    try:
        extension, ops = map(importlib.import_module, ("mmcv._ext", "mmcv.ops"))
    except ImportError as error:
        raise ImportError(
            f"voxops.mmcv.install() needs an mmcv with its operators ({error}). Without one, "
            "import the names from voxops.mmcv."
        ) from error
    places = {extension: _EXTENSION, ops: sum(_OPERATORS.values(), ())}
    for file, names in _OPERATORS.items():
        places[importlib.import_module(f"mmcv.ops.{file}")] = names
    for module, replaced in places.items():
        for name in replaced:
            setattr(module, name, getattr(ours, name))
