#include "voxops/ops/voxelize/exact_grid.h"

#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>

namespace voxops::detail {

ExactGrid::ExactGrid(const char* op, at::ArrayRef<double> voxel_size,
                     at::ArrayRef<double> point_range) {
  // The same box with its corner at the origin loses nothing to its position.
  std::vector<double> box = point_range.vec();
  for (size_t axis = 0; axis < 3 && box.size() == 6; ++axis) {
    box[axis + 3] -= box[axis];
    box[axis] = 0;
  }
  const auto is_extent = [](double length) { return length > 0 && std::isfinite(length); };
  const bool is_box = box.size() == 6 && std::all_of(box.begin() + 3, box.end(), is_extent);
  // A range that is no box is passed as it was given, so that the error shows the caller's values.
  const VoxelGrid moved = make_voxel_grid(op, voxel_size, is_box ? box : point_range.vec());
  for (size_t axis = 0; axis < 3; ++axis) {
    size_[axis] = voxel_size[axis % voxel_size.size()];
    low_[axis] = point_range[axis];
    // Where float32 holds the range well enough, all dtypes get its count of cells.
    constexpr double kNegligibleCells = 0.01;
    const float rounded =
        static_cast<float>(point_range[axis + 3]) - static_cast<float>(low_[axis]);
    const bool holds = std::abs(rounded - box[axis + 3]) < kNegligibleCells * size_[axis];
    cells_[axis] = std::lround(holds ? rounded / moved.size[axis] : moved.cells[axis]);
  }
}

bool ExactGrid::is_needed(const at::Tensor& points, at::ArrayRef<double> voxel_size,
                          at::ArrayRef<double> point_range) {
  const auto is_rounded = [](double value) { return static_cast<float>(value) != value; };
  return points.scalar_type() == at::kDouble && (std::ranges::any_of(voxel_size, is_rounded) ||
                                                 std::ranges::any_of(point_range, is_rounded));
}

at::Tensor ExactGrid::in_cells(const at::Tensor& points) const {
  std::array<at::Tensor, 3> axes;
  for (int axis = 0; axis < 3; ++axis) {
    // Torch would multiply by the reciprocal of a plain number, and move points on a border.
    const at::Tensor size = points.new_full({}, size_[axis]);
    const at::Tensor distance = points.select(1, axis).sub(low_[axis]).div_(size);
    axes[axis] = distance.masked_fill_(distance.ge(cells_[axis]), -1);
  }
  return at::stack(axes, 1);
}

VoxelGrid ExactGrid::unit_grid() {
  constexpr float kMost = 0x1p31F - 0x1p7F;  // The largest float32 below 2^31.
  return {.size = {1, 1, 1},
          .low = {0, 0, 0},
          .high = {kMost, kMost, kMost},
          .cells = {kMost, kMost, kMost}};
}

}  // namespace voxops::detail
