#pragma once

// Checks the arguments of the voxelizers, and puts them in the form that kernels take.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/voxelize/voxel_grid.h"

namespace voxops::detail {

/// What a kernel locates, and the grid that it does so on. Where float32 cannot describe the grid,
/// positions in cells stand in for the points (see exact_grid.h).
class CheckedCloud {
 public:
  CheckedCloud(const char* op, const at::Tensor& points, at::ArrayRef<double> voxel_size,
               at::ArrayRef<double> point_range);

  const at::Tensor& positions() const { return positions_; }
  const VoxelGrid& grid() const { return grid_; }

  /// The `voxels` that a kernel has filled with positions(), as voxels of the caller's points.
  at::Tensor with_own_points(const at::Tensor& voxels, const at::Tensor& point_to_slot) const;

 private:
  at::Tensor points_;
  at::Tensor positions_;
  VoxelGrid grid_{};
  bool is_in_cells_ = false;
};

/// The `max_points` and `max_voxels` of hard voxelization.
struct VoxelLimits {
  int points;
  int voxels;

  VoxelLimits(int64_t max_points, std::optional<int64_t> max_voxels);
};

/// [voxels, max_points, C]: each point in its slot, and zeros in the others.
at::Tensor placed_in_slots(const at::Tensor& points, const at::Tensor& point_to_slot,
                           int64_t voxels, int64_t max_points);

}  // namespace voxops::detail
