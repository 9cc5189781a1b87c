#include <cmath>

#include "internal.h"

using namespace simsdk;

namespace {

template <class T>
void locate(const SimGrid& grid, Matrix<const T> points, int64_t count, Matrix<int32_t> cells) {
  for (int64_t point = 0; point < count; ++point) {
    for (int axis = 0; axis < 3; ++axis) {
      const float extent = std::round((grid.high[axis] - grid.low[axis]) / grid.size[axis]);
      const T cell = std::floor((points[point][axis] - grid.low[axis]) / grid.size[axis]);
      if (cell >= 0 && cell < extent) {
        cells[point][2 - axis] = static_cast<int32_t>(cell);
      } else {
        std::ranges::fill(cells[point], -1);
        break;
      }
    }
  }
}

}  // namespace

SimStatus simDynamicVoxelize(SimHandle* handle, const SimGrid* grid,
                             const SimDescriptor* points_desc, const void* points, int32_t* cells) {
  if (points_desc->columns < 3) {
    return SIM_BAD_PARAMETER;
  }
  return with_float(points_desc, [&]<class T>(T) {
    record_launch(handle, "simDynamicVoxelize");
    locate(*grid, input<T>(points_desc, points), points_desc->rows, {cells, 3});
    return SIM_SUCCESS;
  });
}

SimStatus simHardVoxelizeWorkspaceSize(const SimDescriptor* points_desc, size_t* bytes) {
  *bytes = 5 * points_desc->rows * sizeof(int32_t);  // A cell, a number and a sort entry each.
  return SIM_SUCCESS;
}

SimStatus simHardVoxelize(SimHandle* handle, const SimGrid* grid, const SimDescriptor* points_desc,
                          const void* points, int max_points, int max_voxels, void* workspace,
                          size_t workspace_bytes, void* voxels, int32_t* voxel_cells,
                          int32_t* points_per_voxel, int32_t* count) {
  if (points_desc->columns < 3) {
    return SIM_BAD_PARAMETER;
  }
  if (!fits(simHardVoxelizeWorkspaceSize, points_desc, workspace_bytes)) {
    return SIM_WORKSPACE_TOO_SMALL;
  }
  return with_float(points_desc, [&]<class T>(T) {
    record_launch(handle, "simHardVoxelize");
    const int64_t rows = points_desc->rows;
    const Matrix<const T> cloud = input<T>(points_desc, points);
    const Matrix<int32_t> cells{static_cast<int32_t*>(workspace), 3};
    int32_t* numbers = cells.data + 3 * rows;
    locate(*grid, cloud, rows, cells);
    number_rows(Matrix<const int32_t>{cells.data, 3}, std::span(numbers + rows, rows), numbers);

    *count = 0;
    int32_t outside = INT32_MAX;  // The invalid points share a number, which no voxel takes.
    for (int64_t point = 0; point < rows; ++point) {
      if (cells[point][0] < 0) {
        outside = numbers[point];
        continue;
      }
      const int64_t voxel = numbers[point] - (numbers[point] > outside ? 1 : 0);
      if (voxel < max_voxels && points_per_voxel[voxel] < max_points) {
        const int64_t slot = voxel * max_points + points_per_voxel[voxel]++;
        std::ranges::copy(cloud[point], output<T>(points_desc, voxels)[slot].begin());
        std::ranges::copy(cells[point], voxel_cells + 3 * voxel);
        *count = std::max(*count, static_cast<int32_t>(voxel + 1));
      }
    }
    return SIM_SUCCESS;
  });
}
