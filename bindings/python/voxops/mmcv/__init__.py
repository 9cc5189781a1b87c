"""The names of mmcv.ops, and of the extension functions behind them."""

import torch as _torch

from voxops._C import (
    dynamic_point_to_voxel_backward,
    dynamic_point_to_voxel_forward,
    dynamic_voxelize_forward,
    hard_voxelize_forward,
    masked_col2im_forward,
    masked_im2col_forward,
)
from voxops._runtime.naming import publish as _publish
from voxops.mmcv._box_corners import box2corners, oriented_box_intersection_2d
from voxops.mmcv._focal_loss import sigmoid_focal_loss
from voxops.mmcv._gather import (
    assign_score_withk,
    gather_points,
    grouping_operation,
    three_interpolate,
)
from voxops.mmcv._grouping import GroupAll, QueryAndGroup
from voxops.mmcv._install import install
from voxops.mmcv._masked import MaskedConv2d, masked_conv2d
from voxops.mmcv._neighbors import ball_query, chamfer_distance, knn, three_nn
from voxops.mmcv._nms import (
    batched_nms,
    nms,
    nms3d,
    nms3d_normal,
    nms_bev,
    nms_normal_bev,
    nms_rotated,
)
from voxops.mmcv._overlap import (
    box_iou_rotated,
    boxes_iou3d,
    boxes_iou_bev,
    boxes_overlap_bev,
    diff_iou_rotated_2d,
    diff_iou_rotated_3d,
)
from voxops.mmcv._regions import (
    RoIAwarePool3d,
    RoIPointPool3d,
    points_in_boxes_all,
    points_in_boxes_cpu,
    points_in_boxes_part,
)
from voxops.mmcv._sampling import (
    PointsSampler,
    furthest_point_sample,
    furthest_point_sample_with_dist,
)
from voxops.mmcv._scatter import DynamicScatter, dynamic_scatter
from voxops.mmcv._sparse_layers import (
    SparseConv2d,
    SparseConv3d,
    SparseConvTranspose2d,
    SparseConvTranspose3d,
    SparseInverseConv2d,
    SparseInverseConv3d,
    SparseMaxPool2d,
    SparseMaxPool3d,
    SubMConv2d,
    SubMConv3d,
)
from voxops.mmcv._sparse_modules import SparseConvTensor, SparseModule, SparseSequential
from voxops.mmcv._voxelize import Voxelization, voxelization

__all__ = [
    "DynamicScatter",
    "GroupAll",
    "MaskedConv2d",
    "PointsSampler",
    "QueryAndGroup",
    "RoIAwarePool3d",
    "RoIPointPool3d",
    "SparseConv2d",
    "SparseConv3d",
    "SparseConvTensor",
    "SparseConvTranspose2d",
    "SparseConvTranspose3d",
    "SparseInverseConv2d",
    "SparseInverseConv3d",
    "SparseMaxPool2d",
    "SparseMaxPool3d",
    "SparseModule",
    "SparseSequential",
    "SubMConv2d",
    "SubMConv3d",
    "Voxelization",
    "assign_score_withk",
    "ball_query",
    "batched_nms",
    "box2corners",
    "box_iou_rotated",
    "boxes_iou3d",
    "boxes_iou_bev",
    "boxes_overlap_bev",
    "chamfer_distance",
    "diff_iou_rotated_2d",
    "diff_iou_rotated_3d",
    "dynamic_point_to_voxel_backward",
    "dynamic_point_to_voxel_forward",
    "dynamic_scatter",
    "dynamic_voxelize_forward",
    "furthest_point_sample",
    "furthest_point_sample_with_dist",
    "gather_points",
    "grouping_operation",
    "hard_voxelize_forward",
    "install",
    "knn",
    "masked_col2im_forward",
    "masked_conv2d",
    "masked_im2col_forward",
    "nms",
    "nms3d",
    "nms3d_normal",
    "nms_bev",
    "nms_normal_bev",
    "nms_rotated",
    "oriented_box_intersection_2d",
    "points_in_boxes_all",
    "points_in_boxes_cpu",
    "points_in_boxes_part",
    "sigmoid_focal_loss",
    "three_interpolate",
    "three_nn",
    "voxelization",
]
_publish(__name__)
_torch.serialization.add_safe_globals([SparseConvTensor])
