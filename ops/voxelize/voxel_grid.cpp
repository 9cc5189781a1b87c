#include "voxops/ops/voxelize/voxel_grid.h"

#include <c10/util/ArrayRef.h>
#include <c10/util/Exception.h>

#include <cmath>
#include <vector>

namespace voxops {

VoxelGrid make_voxel_grid(const char* op, std::span<const float> voxel_size,
                          std::span<const float> point_range) {
  const c10::ArrayRef<float> sizes(voxel_size.data(), voxel_size.size());
  const c10::ArrayRef<float> range(point_range.data(), point_range.size());
  TORCH_CHECK(sizes.size() == 1 || sizes.size() == 3, op,
              ": voxel_size must hold 1 or 3 values, got ", sizes);
  TORCH_CHECK(range.size() == 6, op,
              ": the point range must hold three minima and three maxima, got ", range);
  VoxelGrid grid{};
  for (size_t axis = 0; axis < 3; ++axis) {
    const float size = grid.size[axis] = sizes[axis % sizes.size()];
    const float low = grid.low[axis] = range[axis];
    const float high = grid.high[axis] = range[axis + 3];
    TORCH_CHECK(size > 0 && std::isfinite(size), op,
                ": voxel_size must be positive and finite, got ", sizes);
    TORCH_CHECK(low < high && std::isfinite(high - low), op,
                ": the point range must be finite, each minimum below its maximum, got ", range);
    const float cells = grid.cells[axis] = std::round((high - low) / size);
    TORCH_CHECK(cells >= 1 && cells < 0x1p31F, op, ": voxel_size ", sizes, " and the point range ",
                range, " must give from 1 to 2^31 - 1 cells on each axis, got ", cells);
  }
  return grid;
}

VoxelGrid make_voxel_grid(const char* op, std::span<const double> voxel_size,
                          std::span<const double> point_range) {
  return make_voxel_grid(op, std::vector<float>(voxel_size.begin(), voxel_size.end()),
                         std::vector<float>(point_range.begin(), point_range.end()));
}

}  // namespace voxops
