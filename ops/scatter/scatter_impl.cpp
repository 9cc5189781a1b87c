#include "voxops/ops/scatter/scatter_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/ones_like.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops {
namespace {

using at::Tensor;

Tensor gaps_to_minus_one(const Tensor& point_to_voxel, int64_t voxels) {
  return point_to_voxel.masked_fill(point_to_voxel.lt(0).logical_or(point_to_voxel.ge(voxels)), -1);
}

Tensor row_numbers(const Tensor& point_to_voxel) {
  return at::arange(point_to_voxel.size(0), point_to_voxel.options()).unsqueeze(1);
}

/// The backward kernel sends a gradient of one to exactly the winners, which gives them away.
Tensor find_winners(const Tensor& features, const std::vector<Tensor>& scattered) {
  const Tensor& maxima = scattered[0];
  const Tensor& point_to_voxel = scattered[2];
  Tensor won = at::empty_like(features);
  dynamic_point_to_voxel_backward_impl(won, at::ones_like(maxima), features, maxima, point_to_voxel,
                                       scattered[3], MAX);
  // Each voxel and channel has one winner, so the sum of the winners' rows is that row.
  const int64_t voxels = maxima.size(0);
  return point_to_voxel.new_zeros({voxels + 1, features.size(1)})
      .index_add_(0, gaps_to_end(point_to_voxel, voxels),
                  won.ne(0).mul(row_numbers(point_to_voxel)))
      .narrow(0, 0, voxels);
}

std::tuple<Tensor, Tensor> default_reduce_groups(const Tensor& features,
                                                 const Tensor& point_to_voxel,
                                                 const Tensor& /*order*/, const Tensor& offsets,
                                                 bool /*crowded*/, reduce_t reduce,
                                                 bool with_winners) {
  const int64_t voxels = offsets.size(0) - 1;
  const std::vector<Tensor> scattered = dynamic_point_to_voxel_forward_impl(
      features, gaps_to_minus_one(point_to_voxel, voxels).unsqueeze(1), reduce);
  const Tensor occupied = scattered[1].squeeze(1).to(at::kLong);
  const auto with_empty_voxels = [&](const Tensor& rows, int fill) {
    return rows.new_full({voxels, features.size(1)}, fill).index_copy_(0, occupied, rows);
  };
  return {with_empty_voxels(scattered[0], 0),
          with_winners ? with_empty_voxels(find_winners(features, scattered), -1) : Tensor()};
}

Tensor default_reduce_groups_backward(const Tensor& grad, const Tensor& point_to_voxel,
                                      const std::optional<Tensor>& offsets,
                                      const std::optional<Tensor>& winners, reduce_t reduce) {
  const int64_t voxels = grad.size(0);
  const Tensor counts = offsets ? offsets->diff() : point_to_voxel.new_ones({voxels});
  Tensor result = grad.new_empty({point_to_voxel.size(0), grad.size(1)});
  dynamic_point_to_voxel_backward_impl(result, grad, /*feats=*/result, /*reduced_feats=*/grad,
                                       gaps_to_minus_one(point_to_voxel, voxels), counts,
                                       reduce == MEAN ? MEAN : SUM);
  if (winners) {
    result.masked_fill_(gather_rows(*winners, point_to_voxel, -1).ne(row_numbers(point_to_voxel)),
                        0);
  }
  return result;
}

}  // namespace

VOXOPS_DEFINE_IMPL(dynamic_point_to_voxel_forward_impl);
VOXOPS_DEFINE_IMPL(dynamic_point_to_voxel_backward_impl);
VOXOPS_DEFINE_IMPL(reduce_groups_impl, default_reduce_groups);
VOXOPS_DEFINE_IMPL(reduce_groups_backward_impl, default_reduce_groups_backward);

std::vector<Tensor> point_to_voxel_forward_by_groups(const Tensor& feats, const Tensor& coors,
                                                     reduce_t reduce_type) {
  const auto [voxel_coords, point_to_voxel, order, offsets] = group_points_impl(coors);
  const auto [reduced, no_winners] = reduce_groups_impl(feats, point_to_voxel, order, offsets,
                                                        /*crowded=*/true, reduce_type, false);
  return {reduced, voxel_coords, point_to_voxel, offsets.diff()};
}

void point_to_voxel_backward_by_groups(Tensor& grad_feats, const Tensor& grad_reduced_feats,
                                       const Tensor& feats, const Tensor& /*reduced_feats*/,
                                       const Tensor& coors_idx, const Tensor& reduce_count,
                                       reduce_t reduce_type) {
  const int64_t voxels = grad_reduced_feats.size(0);
  std::optional<Tensor> offsets;
  std::optional<Tensor> winners;
  if (reduce_type == MEAN) {
    offsets = reduce_count.new_zeros({voxels + 1});
    offsets->narrow(0, 1, voxels).copy_(reduce_count.cumsum(0, at::kInt));
  } else if (reduce_type == MAX) {
    const auto [order, starts] = group_by_index_impl(coors_idx, voxels);
    winners = std::get<1>(
        reduce_groups_impl(feats, coors_idx, order, starts, /*crowded=*/true, MAX, true));
  }
  grad_feats.copy_(
      reduce_groups_backward_impl(grad_reduced_feats, coors_idx, offsets, winners, reduce_type));
}

}  // namespace voxops
