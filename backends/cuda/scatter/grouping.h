#pragma once

#include <functional>

#include "support/context.h"

namespace voxops::cuda {

struct GroupArguments {
  const void* coords;
  bool int64_coords;
  int points;
  int columns;
  int32_t* point_to_voxel;
  int32_t* order;
};

struct VoxelOutputs {
  void* coords;
  int32_t* offsets;
};

/// Calls `allocate` with the number of voxels, once it is known.
void launch_group_points(Context& context, const GroupArguments& arguments,
                         const std::function<VoxelOutputs(int)>& allocate);

struct GroupByIndexArguments {
  const int32_t* point_to_voxel;
  int points;
  int voxels;
  int32_t* order;
  int32_t* offsets;
};

void launch_group_by_index(Context& context, const GroupByIndexArguments& arguments);

}  // namespace voxops::cuda
