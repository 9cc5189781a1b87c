#include "voxops/ops/scatter/grouping_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor, Tensor> default_group_points(const Tensor& coords) {
  const Tensor no_features = coords.new_zeros({coords.size(0), 1}, at::kFloat);
  const std::vector<Tensor> scattered =
      dynamic_point_to_voxel_forward_impl(no_features, coords, SUM);
  const Tensor& voxel_coords = scattered[1];
  const Tensor& point_to_voxel = scattered[2];
  auto [order, offsets] = group_by_index_impl(point_to_voxel, voxel_coords.size(0));
  return {voxel_coords, point_to_voxel, order, offsets};
}

std::tuple<Tensor, Tensor> default_group_by_index(const Tensor& point_to_voxel, int64_t voxels) {
  const auto [sorted, order] = gaps_to_end(point_to_voxel, voxels).sort(/*stable=*/true, 0, false);
  return {order.to(at::kInt),
          at::searchsorted(sorted, at::arange(voxels + 1, sorted.options()), /*out_int32=*/true)};
}

}  // namespace

VOXOPS_DEFINE_IMPL(group_points_impl, default_group_points);
VOXOPS_DEFINE_IMPL(group_by_index_impl, default_group_by_index);

}  // namespace voxops
