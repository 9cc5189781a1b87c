#include "voxops/ops/voxelize/checked_cloud.h"

#include <algorithm>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/voxelize/exact_grid.h"

namespace voxops::detail {

CheckedCloud::CheckedCloud(const char* op, const at::Tensor& points,
                           at::ArrayRef<double> voxel_size, at::ArrayRef<double> point_range)
    : points_(points) {
  Argument(op, "points", points).dims(2).columns(3).floating();
  if (ExactGrid::is_needed(points, voxel_size, point_range)) {
    positions_ = ExactGrid(op, voxel_size, point_range).in_cells(points);
    grid_ = ExactGrid::unit_grid();
    is_in_cells_ = true;
  } else {
    positions_ = points.contiguous();
    grid_ = make_voxel_grid(op, voxel_size, point_range);
  }
}

at::Tensor CheckedCloud::with_own_points(const at::Tensor& voxels,
                                         const at::Tensor& point_to_slot) const {
  return is_in_cells_ ? placed_in_slots(points_, point_to_slot, voxels.size(0), voxels.size(1))
                      : voxels;
}

VoxelLimits::VoxelLimits(int64_t max_points, std::optional<int64_t> max_voxels)
    : points(static_cast<int>(max_points)),
      voxels(static_cast<int>(std::min(max_voxels.value_or(kMaxRows), kMaxRows))) {
  TORCH_CHECK(max_points >= 1 && max_points <= kMaxRows,
              "hard_voxelize: max_points must be from 1 to ", kMaxRows, ", got ", max_points);
  TORCH_CHECK(max_voxels.value_or(0) >= 0, "hard_voxelize: max_voxels must not be negative, got ",
              max_voxels.value_or(0));
}

at::Tensor placed_in_slots(const at::Tensor& points, const at::Tensor& point_to_slot,
                           int64_t voxels, int64_t max_points) {
  const int64_t slots = voxels * max_points;
  return points.new_zeros({slots + 1, points.size(1)})
      .index_copy_(0, gaps_to_end(point_to_slot, slots), points)
      .narrow(0, 0, slots)
      .view({voxels, max_points, points.size(1)});
}

}  // namespace voxops::detail
