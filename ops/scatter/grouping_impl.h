#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// A grouping of N points into M voxels is three int32 tensors:
//   point_to_voxel [N]  each point's voxel, or -1 for a dropped point
//   order [N]           the points, stably sorted by voxel, with the dropped ones last
//   offsets [M + 1]     voxel v holds order[offsets[v]] up to, not including, order[offsets[v + 1]]

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// Groups points by `coords` ([N, D], int32 or int64), dropping rows with a negative entry.
/// Returns the distinct rows [M, D] in ascending lexicographic order, then point_to_voxel, order
/// and offsets. Waits for the device to learn M.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& coords)>
    group_points_impl;

/// Returns order and offsets for a known point_to_voxel. Voxels may be empty, and a point whose
/// voxel is outside [0, voxels) is dropped. Does not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(const at::Tensor& point_to_voxel,
                                                                 int64_t voxels)>
    group_by_index_impl;

}  // namespace voxops
