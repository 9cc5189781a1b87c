#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

struct NmsOptions {
  std::optional<at::Tensor> classes{};  ///< int32 or int64 [N]; only equal classes suppress
  /// int32 [B + 1], ascending: sample b has the rows from offsets[b] up to offsets[b + 1]
  std::optional<at::Tensor> offsets{};
  std::optional<double> score_threshold{};  ///< only higher scores take part
  std::optional<int64_t> max_count{};       ///< for each sample
};

/// Non-maximum suppression of `boxes` [N, 4, 5 or 7]: (x1, y1, x2, y2), (x, y, dx, dy, yaw) or
/// (x, y, z, dx, dy, dz, yaw). Returns the kept rows as int64 [K], sample after sample and by
/// falling score, with the lowest row first among equals. Waits for the device to learn K.
VOXOPS_API at::Tensor nms(const at::Tensor& boxes, const at::Tensor& scores, double iou_threshold,
                          const NmsOptions& options = {});

/// The same rows as [max_count], or [B, max_count] with offsets, and then -1. It needs `max_count`,
/// and does not wait for a CUDA device.
VOXOPS_API at::Tensor nms_padded(const at::Tensor& boxes, const at::Tensor& scores,
                                 double iou_threshold, const NmsOptions& options);

}  // namespace voxops
