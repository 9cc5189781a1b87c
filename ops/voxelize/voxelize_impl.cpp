#include "voxops/ops/voxelize/voxelize_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <utility>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;

constexpr int64_t kTagBase = 1 << 16;

/// x, y, z and each row's number plus one, split over two columns so that float32 holds it exactly.
Tensor tagged_positions(const Tensor& points) {
  const at::ScalarType real = points.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const Tensor tags = at::arange(1, points.size(0) + 1, points.options().dtype(at::kLong));
  const Tensor halves = at::stack({tags.div(kTagBase, "floor"), tags.remainder(kTagBase)}, 1);
  return at::cat({points.narrow(1, 0, 3).to(real), halves.to(real)}, 1);
}

struct TaggedVoxels {
  Tensor rows;  ///< int64 [M, max_points]: the point in each slot, or -1
  Tensor coords;
  Tensor counts;
};

TaggedVoxels voxelize_tagged(const Tensor& tagged, const VoxelGrid& grid, int max_points,
                             int max_voxels) {
  const auto capacity = static_cast<int>(std::min<int64_t>(max_voxels, tagged.size(0)));
  check_slot_count(capacity, max_points);
  Tensor voxels = tagged.new_zeros({capacity, max_points, tagged.size(1)});
  Tensor coords = tagged.new_zeros({capacity, 3}, at::kInt);
  Tensor counts = coords.new_zeros({capacity});
  const int found = hard_voxelize_forward_impl(tagged, voxels, coords, counts, sizes_of(grid),
                                               range_of(grid), max_points, capacity, 3);
  const Tensor halves = voxels.narrow(0, 0, found).narrow(2, 3, 2).to(at::kLong);
  return {.rows = halves.select(2, 0).mul(kTagBase).add(halves.select(2, 1)).sub(1),
          .coords = coords.narrow(0, 0, found),
          .counts = counts.narrow(0, 0, found)};
}

/// The required kernel does not say where a point went, so the points carry their row numbers.
std::tuple<Tensor, Tensor, Tensor, Tensor> default_hard_voxelize_batch(
    const Tensor& points, const std::optional<Tensor>& sample_offsets, const VoxelGrid& grid,
    int max_points, int max_voxels) {
  const int64_t count = points.size(0);
  const Tensor host_offsets = sample_offsets ? sample_offsets->cpu() : at::arange(2).mul(count);
  const int64_t* offsets = host_offsets.const_data_ptr<int64_t>();
  const Tensor tagged = tagged_positions(points);
  std::vector<Tensor> rows;
  std::vector<Tensor> coords;
  std::vector<Tensor> counts;
  for (int64_t sample = 0; sample + 1 < host_offsets.size(0); ++sample) {
    const TaggedVoxels part = voxelize_tagged(tagged.slice(0, offsets[sample], offsets[sample + 1]),
                                              grid, max_points, max_voxels);
    rows.push_back(part.rows);
    coords.push_back(at::constant_pad_nd(part.coords, {sample_offsets ? 1 : 0, 0}, sample));
    counts.push_back(part.counts);
  }
  const Tensor slot_to_point = at::cat(rows).flatten();
  const int64_t voxels = slot_to_point.size(0) / max_points;
  check_slot_count(voxels, max_points);
  const Tensor slots = at::arange(slot_to_point.size(0), points.options().dtype(at::kInt));
  const Tensor point_to_slot =
      slots.new_full({count + 1}, -1).index_copy_(0, gaps_to_end(slot_to_point, count), slots);
  return {gather_rows(points, slot_to_point, 0).view({voxels, max_points, points.size(1)}),
          at::cat(coords), at::cat(counts), point_to_slot.narrow(0, 0, count)};
}

int default_nondeterministic(const Tensor& points, Tensor& voxels, Tensor& coors, Tensor& counts,
                             std::vector<float> voxel_size, std::vector<float> coors_range,
                             int max_points, int max_voxels, int dims) {
  return hard_voxelize_forward_impl(points, voxels, coors, counts, std::move(voxel_size),
                                    std::move(coors_range), max_points, max_voxels, dims);
}

/// A slot is a voxel of one point, so this is the gradient of a sum.
Tensor default_hard_voxelize_backward(const Tensor& grad, const Tensor& point_to_slot) {
  return reduce_groups_backward_impl(grad.flatten(0, 1), point_to_slot, {}, {}, SUM);
}

}  // namespace

VOXOPS_DEFINE_IMPL(dynamic_voxelize_forward_impl);
VOXOPS_DEFINE_IMPL(hard_voxelize_forward_impl);
VOXOPS_DEFINE_IMPL(nondeterministic_hard_voxelize_forward_impl, default_nondeterministic);
VOXOPS_DEFINE_IMPL(hard_voxelize_batch_impl, default_hard_voxelize_batch);
VOXOPS_DEFINE_IMPL(hard_voxelize_backward_impl, default_hard_voxelize_backward);

void check_slot_count(int64_t voxels, int max_points) {
  TORCH_CHECK(voxels * max_points <= kMaxRows, "hard_voxelize: max_points (", max_points,
              ") times the ", voxels, " voxels must be at most ", kMaxRows,
              "; lower max_points or max_voxels");
}

// NOLINTBEGIN(performance-unnecessary-value-param): mmcv's signature.
int hard_voxelize_forward_by_batch(const Tensor& points, Tensor& voxels, Tensor& coors,
                                   Tensor& num_points_per_voxel, std::vector<float> voxel_size,
                                   std::vector<float> coors_range, int max_points, int max_voxels,
                                   int /*NDim*/) {
  const VoxelGrid grid = make_voxel_grid("hard_voxelize_forward", voxel_size, coors_range);
  const auto [filled, coords, counts, point_to_slot] =
      hard_voxelize_batch_impl(points, std::nullopt, grid, max_points, max_voxels);
  const int64_t found = filled.size(0);
  voxels.narrow(0, 0, found).copy_(filled);
  coors.narrow(0, 0, found).copy_(coords);
  num_points_per_voxel.narrow(0, 0, found).copy_(counts);
  return static_cast<int>(found);
}
// NOLINTEND(performance-unnecessary-value-param)

std::vector<float> sizes_of(const VoxelGrid& grid) {
  return {grid.size[0], grid.size[1], grid.size[2]};
}

std::vector<float> range_of(const VoxelGrid& grid) {
  return {grid.low[0], grid.low[1], grid.low[2], grid.high[0], grid.high[1], grid.high[2]};
}

}  // namespace voxops
