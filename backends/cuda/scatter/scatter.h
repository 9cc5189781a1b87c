#pragma once

#include "support/context.h"
#include "voxops/ops/common/reduction.h"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::cuda {

/// The arguments and results of reduce_groups_impl, or of min_groups_impl.
struct ReduceArguments {
  const void* features;
  FloatType type;
  int64_t channels;
  GroupingView groups;
  bool crowded;  ///< whether a voxel may be worth sharing out among threads
  reduce_t reduce;
  bool minimum;  ///< turns MAX into a minimum
  void* output;
  int32_t* winners;  ///< receives the point that won each maximum, unless it is null
};

void launch_reduce_groups(Context& context, const ReduceArguments& arguments);

/// Gives each point its part of its voxel's row of `grad`, and a dropped point zeros.
struct RouteArguments {
  const void* grad;
  FloatType type;
  int64_t channels;
  int points;
  int voxels;
  const int32_t* point_to_voxel;
  const int32_t* offsets;  ///< for a mean, else null
  const int32_t* winners;  ///< for a maximum, else null
  void* output;
};

void launch_route_gradient(Context& context, const RouteArguments& arguments);

}  // namespace voxops::cuda
