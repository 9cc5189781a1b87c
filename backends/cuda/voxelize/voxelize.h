#pragma once

#include "support/context.h"
#include "voxops/ops/voxelize/samples.h"
#include "voxops/ops/voxelize/voxel_grid.h"

namespace voxops::cuda {

/// Points on a grid.
struct Cloud {
  const void* points;
  FloatType type;
  int64_t columns;
  Samples samples;
  VoxelGrid grid;
};

/// Writes each point's cell as (z, y, x), or -1 three times if it lies outside the grid.
void launch_locate_points(Context& context, const Cloud& cloud, int32_t* cells);

/// Writes each point's voxel, or -1, and returns the number of voxels, for which it waits. Each
/// sample keeps the first `max_voxels` that occur in it. A counted call gets its capacity at once.
int launch_number_voxels(Context& context, const Cloud& cloud, int max_voxels,
                         int32_t* point_to_voxel);

/// The grouping of the points by voxel, and the results of hard_voxelize_batch_impl.
struct FillArguments {
  const int32_t* order;
  const int32_t* offsets;
  int voxel_count;
  int max_points;
  void* voxels;     ///< [voxel_count, max_points, columns]
  int32_t* coords;  ///< each voxel's (z, y, x), after its sample if the cloud is a batch
  int32_t* counts;
  int32_t* point_to_slot;  ///< holds each point's voxel before the launch, and its slot after it
};

/// Copies each voxel's first `max_points` points to its slots, and zeroes the rest. A voxel without
/// points is the padding of a counted call, and gets zeros for its coordinates too.
void launch_fill_voxels(Context& context, const Cloud& cloud, const FillArguments& arguments);

}  // namespace voxops::cuda
