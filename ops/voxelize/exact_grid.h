#pragma once

#include <ATen/core/Tensor.h>

#include <array>

#include "voxops/ops/voxelize/voxel_grid.h"
#include "voxops/registry/export.h"

namespace voxops::detail {

/// A grid whose size and range keep float64 precision.
///
/// Kernels take a VoxelGrid, which is float32 as in mmcv. At a northing of 5,400,000 m that moves
/// the range by up to 25 cm. So float64 points are measured in cells here, and a kernel then finds
/// them on a grid of unit cells.
class VOXOPS_API ExactGrid {
 public:
  /// Checks its arguments, which are those of make_voxel_grid().
  ExactGrid(const char* op, at::ArrayRef<double> voxel_size, at::ArrayRef<double> point_range);

  /// Whether these points need it: they are float64, and float32 would round the size or the range.
  static bool is_needed(const at::Tensor& points, at::ArrayRef<double> voxel_size,
                        at::ArrayRef<double> point_range);

  /// Along x, y and z.
  const std::array<int64_t, 3>& cells() const { return cells_; }

  /// [N, 3]: each point's distance from the grid's corner in cells, or -1 where it is beyond the
  /// grid.
  at::Tensor in_cells(const at::Tensor& points) const;

  /// The grid for those distances.
  static VoxelGrid unit_grid();

 private:
  std::array<double, 3> size_{};
  std::array<double, 3> low_{};
  std::array<int64_t, 3> cells_{};
};

}  // namespace voxops::detail
