#pragma once

// Kernels receive checked, contiguous tensors, which may be empty and have any alignment. None need
// wait for the device.
//
// Each of B samples has N *points* and M *results*, with C channels. A result is the sum of K
// *terms*, and `rows` (int32 or int64 [B, M, K]) names the point of each. An entry of `rows` is a
// *use* of that point. One outside [0, N) is a gap, which adds nothing whatever its weight. There
// are at most kMaxRows points, results and uses in all.
//
// Points and results are [B, N, C] and [B, M, C], or with `channels_first` [B, C, N] and [B, C, M].
// They are float16, bfloat16, float32 or float64. The first two accumulate in float32. `weights`
// [B, M, K] have the dtype of that accumulation; without them, K is 1 and every weight is 1.
// Results repeat bit for bit.

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>

#include "voxops/ops/gather/gather_view.h"
#include "voxops/ops/segments/segments_impl.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// The results, from the points' `features`.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& rows,
                                         const std::optional<at::Tensor>& weights,
                                         bool channels_first)>
    gather_impl;

/// The gradient of the `points` features in each sample, from that of the results. `sources`,
/// `order` and `offsets` group the B * M * K uses by the B * N points (see grouping_impl.h). Tables
/// that disagree may give any result, but no access out of bounds.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& grad, const std::optional<at::Tensor>& weights, const at::Tensor& sources,
    const at::Tensor& order, const at::Tensor& offsets, int64_t points, bool channels_first)>
    gather_backward_impl;

/// The gradient of the weights, in their shape and dtype: for each use, the dot product of its
/// point's `features` and its result's `grad`, or 0 for a gap.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& features,
                                         const at::Tensor& rows, bool channels_first)>
    gather_weight_gradient_impl;

/// The sizes of a tensor of points or of results, in either layout.
struct BatchShape {
  int64_t samples;
  int64_t rows;
  int64_t channels;
  bool channels_first;

  static BatchShape of(at::IntArrayRef sizes, bool channels_first) {
    return {.samples = sizes[0],
            .rows = sizes[channels_first ? 2 : 1],
            .channels = sizes[channels_first ? 1 : 2],
            .channels_first = channels_first};
  }

  /// The sizes of a tensor like this one, but with `count` rows in each sample.
  std::array<int64_t, 3> with_rows(int64_t count) const {
    return {samples, channels_first ? channels : count, channels_first ? count : channels};
  }
};

inline GatherView view_gather(const at::Tensor& features, const at::Tensor& rows,
                              bool channels_first) {
  const BatchShape shape = BatchShape::of(features.sizes(), channels_first);
  return {.rows = view_indices(rows),
          .samples = static_cast<int>(shape.samples),
          .points = static_cast<int>(shape.rows),
          .results = static_cast<int>(rows.size(1)),
          .terms = static_cast<int>(rows.size(2)),
          .channels = shape.channels,
          .channels_first = channels_first};
}

}  // namespace voxops
