#pragma once

#include <functional>

#include "support/context.h"

namespace voxops::cuda {

/// The argument of group_points_impl, and the results whose sizes are known beforehand.
struct GroupArguments {
  const void* coords;  ///< [points, columns]
  bool int64_coords;
  int points;
  int columns;
  int32_t* point_to_voxel;
  int32_t* order;
};

/// The results whose sizes depend on the number of voxels.
struct VoxelOutputs {
  void* coords;      ///< [voxels, columns], in the type of the input
  int32_t* offsets;  ///< [voxels + 1]
};

/// Waits for the device to learn the number of voxels, and calls `allocate` with it.
void launch_group_points(Context& context, const GroupArguments& arguments,
                         const std::function<VoxelOutputs(int)>& allocate);

/// The arguments and results of group_by_index_impl.
struct GroupByIndexArguments {
  const int32_t* point_to_voxel;
  int points;
  int voxels;
  int32_t* order;
  int32_t* offsets;
};

void launch_group_by_index(Context& context, const GroupByIndexArguments& arguments);

}  // namespace voxops::cuda
