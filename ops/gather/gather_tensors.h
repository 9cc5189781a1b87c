#pragma once

// The shapes and the view of the tensors that a gather's kernels receive.

#include <array>

#include "voxops/ops/gather/gather_impl.h"
#include "voxops/ops/gather/gather_view.h"
#include "voxops/ops/segments/segment_tensors.h"

namespace voxops {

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
