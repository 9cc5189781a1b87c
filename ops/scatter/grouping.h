#pragma once

#include <ATen/core/Tensor.h>

#include <utility>

#include "voxops/registry/export.h"

namespace voxops {

/// Which points fall in which voxel. It comes from group_points() or dynamic_scatter().
class Grouping {
 public:
  /// [M, D]: each voxel's coordinates.
  const at::Tensor& coords() const { return coords_; }
  /// int32 [N]: each point's voxel, or -1 for a dropped point.
  const at::Tensor& point_to_voxel() const { return point_to_voxel_; }
  /// int32 [N]: the points, stably sorted by voxel, with the dropped ones last.
  const at::Tensor& order() const { return order_; }
  /// int32 [M + 1]: where each voxel's points start in order().
  const at::Tensor& offsets() const { return offsets_; }

  /// Whether a voxel may hold thousands of points.
  bool crowded() const { return crowded_; }

  /// Marks tables that the library built, and that are therefore not range-checked.
  struct Trusted {};

  Grouping(Trusted /*tag*/, at::Tensor coords, at::Tensor point_to_voxel, at::Tensor order,
           at::Tensor offsets, bool crowded = true)
      : coords_(std::move(coords)),
        point_to_voxel_(std::move(point_to_voxel)),
        order_(std::move(order)),
        offsets_(std::move(offsets)),
        crowded_(crowded) {}

 private:
  at::Tensor coords_;
  at::Tensor point_to_voxel_;
  at::Tensor order_;
  at::Tensor offsets_;
  bool crowded_;
};

/// Groups points by `coords` ([N, D], int32 or int64), dropping rows with a negative entry. The
/// voxels ascend lexicographically.
VOXOPS_API Grouping group_points(const at::Tensor& coords);

namespace detail {

/// The grouping that sends point i to row `point_to_voxel[i]` of `voxel_coords`.
Grouping group_by_index(const at::Tensor& voxel_coords, const at::Tensor& point_to_voxel,
                        bool crowded = true);

}  // namespace detail
}  // namespace voxops
