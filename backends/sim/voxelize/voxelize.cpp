#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;
using Floats = std::vector<float>;

SimGrid sdk_grid(const Floats& size, const Floats& range) {
  return {.size = {size[0], size[1], size[2]},
          .low = {range[0], range[1], range[2]},
          .high = {range[3], range[4], range[5]}};
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signatures.

void dynamic_voxelize_forward(const Tensor& points, Tensor& coors, Floats voxel_size,
                              Floats coors_range, int /*NDim*/) {
  const Session session;
  const SimGrid grid = sdk_grid(voxel_size, coors_range);
  const Tensor cloud = widened(points);
  check(simDynamicVoxelize(session.handle(), &grid, Descriptor("points", cloud).get(),
                           cloud.const_data_ptr(), coors.data_ptr<int32_t>()),
        "simDynamicVoxelize");
}

int hard_voxelize_forward(const Tensor& points, Tensor& voxels, Tensor& coors,
                          Tensor& num_points_per_voxel, Floats voxel_size, Floats coors_range,
                          int max_points, int max_voxels, int /*NDim*/) {
  Session session;
  const SimGrid grid = sdk_grid(voxel_size, coors_range);
  const Tensor cloud = widened(points);
  const Tensor slots = widened(voxels);
  const Descriptor points_desc("points", cloud);
  const Tensor workspace = session.workspace(simHardVoxelizeWorkspaceSize, points_desc);
  check(simHardVoxelize(session.handle(), &grid, points_desc.get(), cloud.const_data_ptr(),
                        max_points, max_voxels, workspace.data_ptr(), workspace.nbytes(),
                        slots.data_ptr(), coors.data_ptr<int32_t>(),
                        num_points_per_voxel.data_ptr<int32_t>(), session.count_slot()),
        "simHardVoxelize");
  voxels.copy_(slots);
  return session.read_count();
}

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, PrivateUse1, dynamic_voxelize_forward);
REGISTER_DEVICE_IMPL(hard_voxelize_forward_impl, PrivateUse1, hard_voxelize_forward);

}  // namespace voxops::sim
