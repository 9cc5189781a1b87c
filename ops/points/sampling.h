#pragma once

// Farthest point sampling. Each pick is the point that is farthest from its nearest earlier pick,
// and the lowest row among equals. The first pick is the first point, and so is every pick once all
// places are taken. A point with a NaN or an infinite coordinate is never picked, and a sample
// without any other has only picks of -1. Results are int32. Nothing here waits for the device.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

/// For samples of different sizes that are stacked: ascending int32 [B + 1] on the points' device.
struct SamplingOffsets {
  /// Where each sample's rows start, and then where the last one's end.
  std::optional<at::Tensor> points{};
  /// The same for the picks, if the samples need different numbers of them.
  std::optional<at::Tensor> picks{};
};

/// Picks `count` of the `points` of each sample, which have 1 to 3 columns.
///
/// - [N, D] gives [count], and [B, N, D] gives [B, count], as indices into the axis N.
/// - [N, D] with `offsets.points` gives [B, count], as rows of the whole stack.
/// - With `offsets.picks` too, `count` is the total, and the result is [count].
VOXOPS_API at::Tensor farthest_points(const at::Tensor& points, int64_t count,
                                      const SamplingOffsets& offsets = {});

/// The same from `distances` [N, N] or [B, N, N], whose row i holds those from the pick i. A point
/// takes part unless its distance to itself is NaN.
VOXOPS_API at::Tensor farthest_points_by_distance(const at::Tensor& distances, int64_t count);

}  // namespace voxops
