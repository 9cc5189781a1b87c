#include <ATen/ops/tensor.h>

#include "support/sorted_rows.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/voxelize/voxelize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

/// int32 [N, 3]: VoxelGrid::locate() of each point.
Tensor locate_points(const Tensor& points, const VoxelGrid& grid) {
  const Tensor xyz = widened(points.narrow(1, 0, 3));
  // The sizes go to the device as a tensor. Given a scalar, torch may multiply by its reciprocal.
  const auto per_axis = [&](at::ArrayRef<float> values) {
    return at::tensor(values).to(xyz.options());
  };
  const Tensor cells = xyz.sub(per_axis(grid.low)).div(per_axis(grid.size));
  const Tensor inside = cells.ge(0).logical_and(cells.lt(per_axis(grid.cells))).all(1, true);
  return cells.where(inside, -1).to(at::kInt).flip(1);
}

// NOLINTBEGIN(performance-unnecessary-value-param): the `_impl` sets the signature.
void dynamic_voxelize_forward(const Tensor& points, Tensor& coors, std::vector<float> voxel_size,
                              std::vector<float> coors_range, int /*NDim*/) {
  coors.copy_(locate_points(points, make_voxel_grid("dynamic_voxelize", voxel_size, coors_range)));
}

int hard_voxelize_forward(const Tensor& points, Tensor& voxels, Tensor& coors,
                          Tensor& num_points_per_voxel, std::vector<float> voxel_size,
                          std::vector<float> coors_range, int max_points, int max_voxels,
                          int /*NDim*/) {
  const Tensor all_cells =
      locate_points(points, make_voxel_grid("hard_voxelize", voxel_size, coors_range));
  const Tensor inside = where_true(all_cells.select(1, 0).ge(0));
  const Tensor cells = all_cells.index_select(0, inside);
  const Runs runs = runs_of_equal_rows(cells);

  // A run is a voxel, and voxels are numbered by their first point.
  const Tensor run_of_voxel = runs.firsts.argsort();
  const Tensor kept_runs = run_of_voxel.slice(0, 0, max_voxels);
  const int64_t found = kept_runs.size(0);
  coors.narrow(0, 0, found).copy_(cells.index_select(0, runs.firsts.index_select(0, kept_runs)));
  num_points_per_voxel.narrow(0, 0, found)
      .copy_(runs.lengths.index_select(0, kept_runs).clamp_max(max_points));

  const Tensor voxel_at = inverted(run_of_voxel).index_select(0, runs.run_at);
  const Tensor kept = where_true(voxel_at.lt(found).logical_and(runs.place.lt(max_points)));
  const Tensor slots = voxel_at.mul(max_points).add(runs.place).index_select(0, kept);
  const Tensor rows = inside.index_select(0, runs.order.index_select(0, kept));
  voxels.flatten(0, 1).index_copy_(0, slots, points.index_select(0, rows));
  return static_cast<int>(found);
}
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

REGISTER_PORTABLE_IMPL(dynamic_voxelize_forward_impl, dynamic_voxelize_forward);
REGISTER_PORTABLE_IMPL(hard_voxelize_forward_impl, hard_voxelize_forward);

}  // namespace voxops::portable
