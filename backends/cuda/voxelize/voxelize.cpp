#include "voxelize/voxelize.h"

#include "support/counted.h"
#include "voxops/ops/counted/counted_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/voxelize/voxelize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Cloud cloud_of(const Tensor& points, const std::optional<Tensor>& sample_offsets,
               const VoxelGrid& grid) {
  return {.points = points.const_data_ptr(),
          .type = float_type_of(points),
          .columns = points.size(1),
          .samples = samples_of(points, sample_offsets),
          .grid = grid};
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signature.
void dynamic_voxelize_forward(const Tensor& points, Tensor& coors, std::vector<float> voxel_size,
                              std::vector<float> coors_range, int /*NDim*/) {
  Context context;
  const VoxelGrid grid = make_voxel_grid("dynamic_voxelize", voxel_size, coors_range);
  launch_locate_points(context, cloud_of(points, std::nullopt, grid),
                       coors.mutable_data_ptr<int32_t>());
}
// NOLINTEND(performance-unnecessary-value-param)

/// The second step of hard voxelization, which returns its four results. `point_to_slot` comes with
/// each point's voxel, and is changed in place to its slot.
std::tuple<Tensor, Tensor, Tensor, Tensor> filled_voxels(const Tensor& points, const Cloud& cloud,
                                                         const Tensor& point_to_slot,
                                                         int voxel_count, int max_points) {
  check_slot_count(voxel_count, max_points);
  const auto [order, offsets] = group_by_index_impl(point_to_slot, voxel_count);

  const Tensor voxels = allocate({voxel_count, max_points, points.size(1)}, points.scalar_type());
  const Tensor coords = allocate({voxel_count, cloud.samples.offsets != nullptr ? 4 : 3}, at::kInt);
  const Tensor counts = allocate({voxel_count}, at::kInt);
  Context context;
  launch_fill_voxels(context, cloud,
                     {.order = order.const_data_ptr<int32_t>(),
                      .offsets = offsets.const_data_ptr<int32_t>(),
                      .voxel_count = voxel_count,
                      .max_points = max_points,
                      .voxels = voxels.mutable_data_ptr(),
                      .coords = coords.mutable_data_ptr<int32_t>(),
                      .counts = counts.mutable_data_ptr<int32_t>(),
                      .point_to_slot = point_to_slot.mutable_data_ptr<int32_t>()});
  return {voxels, coords, counts, point_to_slot};
}

// In both functions below, the numbering has a Context of its own, so that its hash table is freed
// before the sort in filled_voxels() allocates.

std::tuple<Tensor, Tensor, Tensor, Tensor> hard_voxelize_batch(
    const Tensor& points, const std::optional<Tensor>& sample_offsets, const VoxelGrid& grid,
    int max_points, int max_voxels) {
  const Cloud cloud = cloud_of(points, sample_offsets, grid);
  const Tensor point_to_slot = allocate({points.size(0)}, at::kInt);
  int voxel_count = 0;
  {
    Context context;
    voxel_count =
        launch_number_voxels(context, cloud, max_voxels, point_to_slot.mutable_data_ptr<int32_t>());
  }
  return filled_voxels(points, cloud, point_to_slot, voxel_count, max_points);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> counted_hard_voxelize(
    const Tensor& points, const std::optional<Tensor>& sample_offsets, const VoxelGrid& grid,
    int max_points, int max_voxels, int64_t capacity) {
  const Cloud cloud = cloud_of(points, sample_offsets, grid);
  const Tensor point_to_slot = allocate({points.size(0)}, at::kInt);
  Tensor tally;
  {
    Context context;
    tally = start_tally(context, capacity);
    launch_number_voxels(context, cloud, max_voxels, point_to_slot.mutable_data_ptr<int32_t>());
  }
  return std::tuple_cat(
      filled_voxels(points, cloud, point_to_slot, static_cast<int>(capacity), max_points),
      std::tuple(tally));
}

}  // namespace

REGISTER_DEVICE_IMPL(dynamic_voxelize_forward_impl, CUDA, dynamic_voxelize_forward);
REGISTER_DEVICE_IMPL(hard_voxelize_batch_impl, CUDA, hard_voxelize_batch);
REGISTER_DEVICE_IMPL(counted_hard_voxelize_impl, CUDA, counted_hard_voxelize);
REGISTER_DEVICE_IMPL(hard_voxelize_forward_impl, CUDA, hard_voxelize_forward_by_batch);

}  // namespace voxops::cuda
