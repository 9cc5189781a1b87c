#include "voxops/ops/scatter/grouping.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor, Tensor> group_points_kernel(const Tensor& coords) {
  Argument("group_points", "coords", coords).dims(2).columns(1, kMaxColumns).index();
  return group_points_impl(coords.contiguous());
}
using GroupPoints = detail::Operator<"group_points", group_points_kernel>;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
std::tuple<Tensor, Tensor> group_by_index_kernel(const Tensor& point_to_voxel, c10::SymInt voxels) {
  Argument("group_by_index", "point_to_voxel", point_to_voxel).dims(1).dtype(at::kInt);
  const int64_t count = detail::row_count("group_by_index", "voxels", voxels);
  return group_by_index_impl(point_to_voxel.contiguous(), count);
}
using GroupByIndex = detail::Operator<"_group_by_index", group_by_index_kernel>;

}  // namespace

Grouping group_points(const Tensor& coords) {
  auto [voxel_coords, point_to_voxel, order, offsets] = GroupPoints::call(coords);
  return {Grouping::Trusted{}, voxel_coords, point_to_voxel, order, offsets};
}

Grouping detail::group_by_index(const Tensor& voxel_coords, const Tensor& point_to_voxel,
                                bool crowded) {
  const Tensor narrow = point_to_voxel.to(at::kInt);
  auto [order, offsets] = GroupByIndex::call(narrow, voxel_coords.sym_size(0));
  return {Grouping::Trusted{}, voxel_coords, narrow, order, offsets, crowded};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.scatter");
  GroupPoints::define(
      library, {"(Tensor coords)"
                " -> (Tensor voxel_coords, Tensor point_to_voxel, Tensor order, Tensor offsets)"});
  GroupByIndex::define(
      library, {"(Tensor point_to_voxel, SymInt voxels) -> (Tensor order, Tensor offsets)"});
}

}  // namespace voxops
