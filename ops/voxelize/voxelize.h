#pragma once

// `points` is a floating [N, C], x y z first. `voxel_size` is one size or x, y, z, and
// `point_range` three minima, then three maxima. Coordinates are int32, in z, y, x order.
// `sample_sizes` cuts the points into a batch, and adds a leading sample column to the coordinates.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

/// Each point's cell, with -1 for z, y and x if the point is outside the grid or not finite.
VOXOPS_API at::Tensor dynamic_voxelize(const at::Tensor& points, at::ArrayRef<double> voxel_size,
                                       at::ArrayRef<double> point_range,
                                       at::OptionalIntArrayRef sample_sizes = std::nullopt);

struct Voxels {
  at::Tensor points;         ///< [M, max_points, C], padded with zeros
  at::Tensor coords;         ///< in order of each voxel's first point
  at::Tensor counts;         ///< int32 [M]: the points kept
  at::Tensor point_to_slot;  ///< int32 [N]: voxel * max_points + place, or -1 if not kept
};

/// The first `max_points` points of the first `max_voxels` voxels of each sample. Gradients reach
/// the points that were kept.
VOXOPS_API Voxels hard_voxelize(const at::Tensor& points, at::ArrayRef<double> voxel_size,
                                at::ArrayRef<double> point_range, int64_t max_points,
                                std::optional<int64_t> max_voxels = std::nullopt,
                                at::OptionalIntArrayRef sample_sizes = std::nullopt);

}  // namespace voxops
