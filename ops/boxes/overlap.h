#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "voxops/registry/export.h"

namespace voxops {

struct BoxOverlapOptions {
  /// "iou", "iof" (over the first box's size) or "intersection" (the area or volume itself)
  std::string mode = "iou";
  /// Compares row with row, which gives [N] and is differentiable in both boxes. It also takes
  /// two batches [B, N, C], and then gives [B, N].
  bool aligned = false;
};

/// [N, M]: the overlap of each row of `first` with each row of `second`. Both hold rectangles
/// (x, y, dx, dy, yaw), or both boxes (x, y, z, dx, dy, dz, yaw). A box that is not finite, or has
/// a size that is not positive, overlaps nothing.
VOXOPS_API at::Tensor box_overlap(const at::Tensor& first, const at::Tensor& second,
                                  const BoxOverlapOptions& options = {});

}  // namespace voxops
