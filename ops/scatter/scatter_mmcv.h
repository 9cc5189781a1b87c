#pragma once

// mmcv's extension-level scatter functions, which have no autograd of their own.

#include <ATen/core/Tensor.h>

#include <string>
#include <vector>

#include "voxops/registry/export.h"

namespace voxops::mmcv {

/// Returns the voxels' features and coordinates, each point's voxel and each voxel's point count.
VOXOPS_API std::vector<at::Tensor> dynamic_point_to_voxel_forward(const at::Tensor& feats,
                                                                  const at::Tensor& coors,
                                                                  const std::string& reduce_type);

/// Overwrites `grad_feats`. Waits for the device to range-check `coors_idx`.
VOXOPS_API void dynamic_point_to_voxel_backward(
    const at::Tensor& grad_feats, const at::Tensor& grad_reduced_feats, const at::Tensor& feats,
    const at::Tensor& reduced_feats, const at::Tensor& coors_idx, const at::Tensor& reduce_count,
    const std::string& reduce_type);

}  // namespace voxops::mmcv
