#pragma once

// Neighbour search: for each of the `queries`, some of the `points` of its own sample.
//
// Both clouds have the same number D of columns. They are [N, D] and [M, D], or a batch of
// [B, N, D] and [B, M, D]. Samples of different sizes are stacked as [N, D] and [M, D], with
// SearchOffsets. Results are int32 [..., M, k] and index the axis N, with -1 in slots that are left
// over. A NaN or an infinite distance is never a match. Nothing here waits for the device.

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

/// Where each sample's rows start, and then where the last one's end: ascending int32 [B + 1] on
/// the points' device. Give both or neither. A row in no sample meets nothing.
struct SearchOffsets {
  std::optional<at::Tensor> points;
  std::optional<at::Tensor> queries;
};

struct Neighbors {
  at::Tensor rows;
  /// Infinite where the row is -1. They are float32, unless a cloud is float64.
  at::Tensor squared_distances;
};

/// Each query's `k` nearest points, by distance and then by row. The distances are differentiable
/// in both clouds.
VOXOPS_API Neighbors nearest_neighbors(const at::Tensor& points, const at::Tensor& queries,
                                       int64_t k, const SearchOffsets& offsets = {});

/// A point is inside if its distance from the query is at least `min_radius` and below `radius`, or
/// is 0.
struct Ball {
  double radius;
  double min_radius = 0;
};

/// The `k` lowest rows inside each query's ball, in ascending order.
VOXOPS_API at::Tensor ball_query(const at::Tensor& points, const at::Tensor& queries, Ball ball,
                                 int64_t k, const SearchOffsets& offsets = {});

/// A grid of cells that name points, and the part of it that each query looks into.
struct VoxelWindows {
  at::Tensor table;  ///< int32 [B, G0, G1, G2]: a row of the points, or any other value for a gap
  at::Tensor cells;  ///< int32 [M, 4]: each query's sample and cell
  std::array<int64_t, 3> reach;  ///< how many cells a query looks from its own, on each axis
};

/// The first `k` points of each query's window, in the table's order, that lie at most `radius`
/// from it. The clouds are [N, 3] and [M, 3].
VOXOPS_API at::Tensor voxel_query(const at::Tensor& points, const at::Tensor& queries,
                                  const VoxelWindows& windows, double radius, int64_t k);

}  // namespace voxops
