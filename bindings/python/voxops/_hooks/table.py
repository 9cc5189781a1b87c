"""The names that the hook answers for. Python's start-up reads this file, so it imports nothing."""


class Wrappers:
    """Names of a real module that get an adapter's objects of the same names, once it has loaded.

    They wrap the compiled module `compiled`, and are left alone where the real one is in use.
    `in_registry` says that the module also enters them in mmengine's registry of layers.
    """

    def __init__(self, compiled: str, adapter: str, *names: str, in_registry: bool = False) -> None:
        self.compiled, self.adapter, self.names = compiled, adapter, names
        self.in_registry = in_registry


def _mmcv(names: str, in_registry: bool = False) -> Wrappers:
    return Wrappers("mmcv._ext", "voxops.mmcv", *names.split(), in_registry=in_registry)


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
    "pcdet.datasets.once.once_eval.iou_utils": "voxops._hooks.rotate_iou",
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
    "mmcv._ext": "voxops._hooks.mmcv.extension",
    "projects.BEVFusion.bevfusion.ops.bev_pool.bev_pool_ext": "voxops._hooks.pcdet.bev_pool",
    "projects.BEVFusion.bevfusion.ops.voxel.voxel_layer": "voxops._hooks.mmdet3d.voxel_layer",
    "projects.DSVT.dsvt.ops.ingroup_inds.ingroup_inds_cuda": "voxops._hooks.pcdet.ingroup_inds",
    # OpenPCDet
    "pcdet.version": "voxops._hooks.pcdet.version",
    "pcdet.ops.bev_pool.bev_pool_ext": "voxops._hooks.pcdet.bev_pool",
    "pcdet.ops.ingroup_inds.ingroup_inds_cuda": "voxops._hooks.pcdet.ingroup_inds",
    "pcdet.ops.iou3d_nms.iou3d_nms_cuda": "voxops._hooks.pcdet.iou3d_nms",
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda": (
        "voxops._hooks.pcdet.pointnet2_batch"
    ),
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda": (
        "voxops._hooks.pcdet.pointnet2_stack"
    ),
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda": "voxops._hooks.pcdet.roiaware_pool3d",
    "pcdet.ops.roipoint_pool3d.roipoint_pool3d_cuda": "voxops._hooks.pcdet.roipoint_pool3d",
    # Pointcept
    "pointops": "voxops._hooks.pointcept.pointops",
    "torch_cluster": "voxops._hooks.torch_cluster",
    "torch_scatter": "voxops._hooks.torch_scatter",
}

# From the name of a real module to what is replaced in it.
WRAPPERS = {
    "mmcv.ops.assign_score_withk": _mmcv("assign_score_withk"),
    "mmcv.ops.ball_query": _mmcv("ball_query"),
    "mmcv.ops.box_iou_rotated": _mmcv("box_iou_rotated"),
    "mmcv.ops.chamfer_distance": _mmcv("chamfer_distance"),
    "mmcv.ops.diff_iou_rotated": _mmcv(
        "box2corners diff_iou_rotated_2d diff_iou_rotated_3d oriented_box_intersection_2d"
    ),
    "mmcv.ops.focal_loss": _mmcv("sigmoid_focal_loss"),
    "mmcv.ops.furthest_point_sample": _mmcv(
        "furthest_point_sample furthest_point_sample_with_dist"
    ),
    "mmcv.ops.gather_points": _mmcv("gather_points"),
    "mmcv.ops.group_points": _mmcv("GroupAll QueryAndGroup grouping_operation"),
    "mmcv.ops.iou3d": _mmcv(
        "boxes_iou3d boxes_iou_bev boxes_overlap_bev nms3d nms3d_normal nms_bev nms_normal_bev"
    ),
    "mmcv.ops.knn": _mmcv("knn"),
    "mmcv.ops.masked_conv": _mmcv("MaskedConv2d masked_conv2d"),
    "mmcv.ops.nms": _mmcv("batched_nms nms nms_rotated"),
    "mmcv.ops.points_in_boxes": _mmcv(
        "points_in_boxes_all points_in_boxes_cpu points_in_boxes_part"
    ),
    "mmcv.ops.points_sampler": _mmcv("PointsSampler"),
    "mmcv.ops.roiaware_pool3d": _mmcv("RoIAwarePool3d"),
    "mmcv.ops.roipoint_pool3d": _mmcv("RoIPointPool3d"),
    "mmcv.ops.scatter_points": _mmcv("DynamicScatter dynamic_scatter"),
    "mmcv.ops.sparse_conv": _mmcv(
        "SparseConv2d SparseConv3d SparseConvTranspose2d SparseConvTranspose3d "
        "SparseInverseConv2d SparseInverseConv3d SubMConv2d SubMConv3d",
        in_registry=True,
    ),
    "mmcv.ops.sparse_modules": _mmcv("SparseModule SparseSequential"),
    "mmcv.ops.sparse_pool": _mmcv("SparseMaxPool2d SparseMaxPool3d"),
    "mmcv.ops.sparse_structure": _mmcv("SparseConvTensor"),
    "mmcv.ops.three_interpolate": _mmcv("three_interpolate"),
    "mmcv.ops.three_nn": _mmcv("three_nn"),
    "mmcv.ops.voxelize": _mmcv("Voxelization voxelization"),
    # OpenPCDet
    "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_utils": Wrappers(
        "pcdet.ops.pointnet2.pointnet2_batch.pointnet2_batch_cuda",
        "voxops._hooks.pcdet.pointnet2_batch",
        "gather_operation",
        "grouping_operation",
        "three_interpolate",
    ),
    "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_utils": Wrappers(
        "pcdet.ops.pointnet2.pointnet2_stack.pointnet2_stack_cuda",
        "voxops._hooks.pcdet.pointnet2_stack",
        "grouping_operation",
        "three_interpolate",
    ),
    "pcdet.ops.roiaware_pool3d.roiaware_pool3d_utils": Wrappers(
        "pcdet.ops.roiaware_pool3d.roiaware_pool3d_cuda",
        "voxops._hooks.pcdet.roiaware_pool3d",
        "RoIAwarePool3dFunction",
    ),
    # Pointcept
    **{
        f"pointcept.models.{model}": Wrappers("flash_attn", "voxops._hooks.pointcept", "flash_attn")
        for model in (
            "litept.litept_v1",
            "point_transformer_v3.point_transformer_v3m1_base",
            "point_transformer_v3.point_transformer_v3m2_sonata",
            "point_transformer_v3.point_transformer_v3m3_utonia",
        )
    },
    "torch_geometric.nn.pool.voxel_grid": Wrappers(
        "pyg_lib", "voxops._hooks.torch_geometric", "voxel_grid"
    ),
    "torch_geometric.typing": Wrappers(
        "torch_scatter", "voxops._hooks.torch_geometric", "WITH_TORCH_SCATTER"
    ),
}

# These compiled packages are not served by name, but only through the wrappers of another package.
# So it is that package's name which asks to replace them.
REPLACED_THROUGH = {"flash_attn": "pointcept", "pyg_lib": "torch_geometric"}

# These look for served names while they are imported, and remember it if they find none.
PROBING = ("mmdet3d.models",)
