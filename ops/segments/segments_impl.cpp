#include "voxops/ops/segments/segments_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops {
namespace {

using at::Tensor;

Tensor default_number_cells(const Tensor& cells, at::IntArrayRef shape) {
  Tensor number = at::arange(cells.size(0), cells.options().dtype(at::kLong)).unsqueeze(1);
  for (int64_t column = 0; column < std::ssize(shape); ++column) {
    const Tensor place = gaps_to_end(cells.select(2, column), shape[column]);
    const Tensor is_outside = place.eq(shape[column]).logical_or(number.lt(0));
    number = number.mul(shape[column]).add(place).masked_fill_(is_outside, -1);
  }
  return number.flatten().to(at::kInt);
}

std::tuple<Tensor, Tensor, Tensor> default_group_by_offsets(const Tensor& bounds, int64_t rows) {
  const int64_t groups = bounds.size(0) - 1;
  Tensor index = at::searchsorted(bounds, at::arange(rows, bounds.options()), /*out_int32=*/true,
                                  /*right=*/true)
                     .sub_(1);
  index.masked_fill_(index.eq(groups), -1);
  auto [order, offsets] = group_by_index_impl(index, groups);
  return {index, order, offsets};
}

std::tuple<Tensor, Tensor> default_min_groups(const Tensor& features, const Tensor& index,
                                              const Tensor& order, const Tensor& offsets,
                                              bool with_winners) {
  auto [maxima, winners] = reduce_groups_impl(features.neg(), index, order, offsets,
                                              /*crowded=*/true, MAX, with_winners);
  // An empty group would otherwise give -0.
  return {maxima.neg_().masked_fill_(offsets.diff().eq(0).unsqueeze(1), 0), winners};
}

Tensor default_bev_pool(const Tensor& features, const Tensor& index, const Tensor& order,
                        const Tensor& offsets, int64_t samples, int64_t plane) {
  const auto [sums, no_winners] = reduce_groups_impl(features, index, order, offsets,
                                                     /*crowded=*/true, SUM, /*with_winners=*/false);
  return sums.view({samples, plane, features.size(1)}).transpose(1, 2).contiguous();
}

Tensor default_rank_in_group(const Tensor& index, const Tensor& order, const Tensor& offsets) {
  const int64_t rows = index.size(0);
  const Tensor positions =
      order.new_zeros({rows + 1})
          .index_copy_(0, gaps_to_end(order, rows), at::arange(rows, order.options()))
          .narrow(0, 0, rows);
  const Tensor starts = gather_rows(offsets.slice(0, 0, -1), index, -1);
  return positions.sub(starts).masked_fill_(starts.lt(0), -1);
}

}  // namespace

VOXOPS_DEFINE_IMPL(number_cells_impl, default_number_cells);
VOXOPS_DEFINE_IMPL(group_by_offsets_impl, default_group_by_offsets);
VOXOPS_DEFINE_IMPL(min_groups_impl, default_min_groups);
VOXOPS_DEFINE_IMPL(bev_pool_impl, default_bev_pool);
VOXOPS_DEFINE_IMPL(rank_in_group_impl, default_rank_in_group);

}  // namespace voxops
