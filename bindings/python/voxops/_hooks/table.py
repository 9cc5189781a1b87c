"""The names that the hook answers for. Python's start-up reads this file, so it imports nothing."""


class Wrappers:
    """Names of a real module that get an adapter's objects of the same names, once it has loaded.

    They wrap the compiled module `compiled`, and are left alone where the real one is in use.
    """

    def __init__(self, compiled: str, adapter: str, *names: str) -> None:
        self.compiled, self.adapter, self.names = compiled, adapter, names


# These files of MinkowskiEngine are each the whole of voxops.minkowski, so a class exists once.
MINKOWSKI_FILES = (
    "MinkowskiBroadcast",
    "MinkowskiChannelwiseConvolution",
    "MinkowskiCommon",
    "MinkowskiConvolution",
    "MinkowskiCoordinateManager",
    "MinkowskiInterpolation",
    "MinkowskiKernelGenerator",
    "MinkowskiNetwork",
    "MinkowskiNonlinearity",
    "MinkowskiNormalization",
    "MinkowskiOps",
    "MinkowskiPooling",
    "MinkowskiPruning",
    "MinkowskiSparseTensor",
    "MinkowskiTensor",
    "MinkowskiTensorField",
    "MinkowskiUnion",
    "sparse_matrix_functions",
)

# These need no build, so they are always installed. But they compile CUDA code with numba when they
# are imported, and ours are served in spite of them.
SUPERSEDED = {
    "mmdet3d.evaluation.functional.kitti_utils.rotate_iou": "voxops._hooks.rotate_iou",
    "pcdet.datasets.kitti.kitti_object_eval_python.rotate_iou": "voxops._hooks.rotate_iou",
}

# From the name that is imported to the adapter that is given for it.
SERVED = {
    **SUPERSEDED,
    # spconv
    "spconv": "voxops._hooks.spconv",
    "spconv.constants": "voxops.spconv.constants",
    "spconv.core": "voxops.spconv.core",
    "spconv.pytorch": "voxops.spconv",
    "spconv.utils": "voxops.spconv.utils",
    "cumm": "voxops._hooks.cumm",
    # MinkowskiEngine
    "MinkowskiEngine": "voxops.minkowski",
    "MinkowskiEngineBackend": "voxops._hooks.minkowski_backend",
    "MinkowskiEngineBackend._C": "voxops.minkowski._backend",
    # It puts its own folder on the search path, and ConvNeXt V2 relies on that.
    **{name: "voxops.minkowski" for name in MINKOWSKI_FILES if name.startswith("Minkowski")},
    "MinkowskiFunctional": "voxops.minkowski.MinkowskiFunctional",
    # mmdetection3d
    # OpenPCDet
    # Pointcept
}

# From the name of a real module to what is replaced in it.
WRAPPERS: dict[str, Wrappers] = {}

# These look for served names while they are imported, and remember it if they find none.
PROBING = ("mmdet3d.models",)
