#pragma once

// mmcv's extension-level voxelization, which fills the caller's buffers.

#include <ATen/core/Tensor.h>

#include "voxops/registry/export.h"

namespace voxops::mmcv {

/// Fills `coors` [N, 3] with each point's cell, as dynamic_voxelize_forward_impl does.
VOXOPS_API void dynamic_voxelize_forward(const at::Tensor& points, const at::Tensor& voxel_size,
                                         const at::Tensor& coors_range, const at::Tensor& coors,
                                         int64_t dims);

/// Fills the first M rows of three buffers and writes M to `voxel_num`. A limit of -1 means
/// as many as the buffers hold.
VOXOPS_API void hard_voxelize_forward(const at::Tensor& points, const at::Tensor& voxel_size,
                                      const at::Tensor& coors_range, const at::Tensor& voxels,
                                      const at::Tensor& coors,
                                      const at::Tensor& num_points_per_voxel,
                                      const at::Tensor& voxel_num, int64_t max_points,
                                      int64_t max_voxels, int64_t dims, bool deterministic);

}  // namespace voxops::mmcv
