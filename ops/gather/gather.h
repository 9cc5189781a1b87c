#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

struct GatherOptions {
  /// Floating, and shaped like the rows. With them, the last axis of the rows is a weighted sum.
  std::optional<at::Tensor> weights{};
  /// Whether the features are [B, C, N] and the result [B, C, *].
  bool channels_first = false;
};

/// The `rows` [*] of `features` [N, C], as [*, C]. For a batch they are [B, *], [B, N, C] and
/// [B, *, C]. Rows are int32 or int64, and one out of range is a gap, which gives zeros.
/// Differentiable in the features and the weights. Does not wait for the device.
VOXOPS_API at::Tensor gather(const at::Tensor& features, const at::Tensor& rows,
                             const GatherOptions& options = {});

}  // namespace voxops
