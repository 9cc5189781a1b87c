#include "voxops/ops/scatter/grouping.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/torch_operator.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor, Tensor> group_points_kernel(const Tensor& coords) {
  Argument("group_points", "coords", coords).dims(2).columns(1, kMaxColumns).index();
  return group_points_impl(coords.contiguous());
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
std::tuple<Tensor, Tensor> group_by_index_kernel(const Tensor& point_to_voxel, c10::SymInt voxels) {
  Argument("group_by_index", "point_to_voxel", point_to_voxel).dims(1).dtype(at::kInt);
  const int64_t count = voxels.expect_int();
  TORCH_CHECK(count >= 0 && count <= kMaxRows, "group_by_index: voxels must be from 0 to ",
              kMaxRows, ", got ", count);
  return group_by_index_impl(point_to_voxel.contiguous(), count);
}

}  // namespace

Grouping group_points(const Tensor& coords) {
  auto [voxel_coords, point_to_voxel, order, offsets] =
      torch_operator<group_points_kernel>("voxops::group_points").call(coords);
  return {Grouping::Trusted{}, voxel_coords, point_to_voxel, order, offsets};
}

Grouping detail::group_by_index(const Tensor& voxel_coords, const Tensor& point_to_voxel,
                                bool crowded) {
  const Tensor narrow = point_to_voxel.to(at::kInt);
  auto [order, offsets] = torch_operator<group_by_index_kernel>("voxops::_group_by_index")
                              .call(narrow, voxel_coords.sym_size(0));
  return {Grouping::Trusted{}, voxel_coords, narrow, order, offsets, crowded};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  define_operator(library,
                  "group_points(Tensor coords)"
                  " -> (Tensor voxel_coords, Tensor point_to_voxel, Tensor order, Tensor offsets)",
                  kernel<group_points_kernel>());
  define_operator(
      library,
      "_group_by_index(Tensor point_to_voxel, SymInt voxels) -> (Tensor order, Tensor offsets)",
      kernel<group_by_index_kernel>());
}

}  // namespace voxops
