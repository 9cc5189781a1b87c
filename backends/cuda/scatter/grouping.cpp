#include "scatter/grouping.h"

#include "support/counted.h"
#include "voxops/ops/counted/counted_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor, Tensor> group_by_coords(Context& context, const Tensor& coords) {
  const Tensor point_to_voxel = allocate({coords.size(0)}, at::kInt);
  const Tensor order = allocate({coords.size(0)}, at::kInt);
  const GroupArguments arguments{.coords = coords.const_data_ptr(),
                                 .int64_coords = coords.scalar_type() == at::kLong,
                                 .points = rows_of(coords),
                                 .columns = static_cast<int>(coords.size(1)),
                                 .point_to_voxel = point_to_voxel.mutable_data_ptr<int32_t>(),
                                 .order = order.mutable_data_ptr<int32_t>()};
  Tensor voxel_coords;
  Tensor offsets;
  launch_group_points(context, arguments, [&](int voxels) {
    voxel_coords = allocate({voxels, coords.size(1)}, coords.scalar_type());
    offsets = allocate({voxels + 1}, at::kInt);
    return VoxelOutputs{.coords = voxel_coords.mutable_data_ptr(),
                        .offsets = offsets.mutable_data_ptr<int32_t>()};
  });
  return {voxel_coords, point_to_voxel, order, offsets};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> group_points(const Tensor& coords) {
  Context context;
  return group_by_coords(context, coords);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> counted_group_points(const Tensor& coords,
                                                                        int64_t capacity) {
  Context context;
  const Tensor tally = start_tally(context, capacity);
  return std::tuple_cat(group_by_coords(context, coords), std::tuple(tally));
}

std::tuple<Tensor, Tensor> group_by_index(const Tensor& point_to_voxel, int64_t voxels) {
  Context context;
  const Tensor order = allocate({point_to_voxel.size(0)}, at::kInt);
  const Tensor offsets = allocate({voxels + 1}, at::kInt);
  launch_group_by_index(context, {.point_to_voxel = point_to_voxel.const_data_ptr<int32_t>(),
                                  .points = rows_of(point_to_voxel),
                                  .voxels = static_cast<int>(voxels),
                                  .order = order.mutable_data_ptr<int32_t>(),
                                  .offsets = offsets.mutable_data_ptr<int32_t>()});
  return {order, offsets};
}

}  // namespace

REGISTER_DEVICE_IMPL(group_points_impl, CUDA, group_points);
REGISTER_DEVICE_IMPL(group_by_index_impl, CUDA, group_by_index);
REGISTER_DEVICE_IMPL(counted_group_points_impl, CUDA, counted_group_points);

}  // namespace voxops::cuda
