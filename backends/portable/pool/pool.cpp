// Both kernels visit one offset at a time. That fixes the order of the terms, and no buffer grows
// with rows times offsets times channels.

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/where.h>

#include "support/maximum.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/pool/pool_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

/// `rows` with one more row of zeros, which the gaps of a table read.
Tensor with_gap_row(const Tensor& rows) {
  return at::constant_pad_nd(rows, {0, 0, 0, 1});
}

std::tuple<Tensor, Tensor, Tensor> pool_forward(const Tensor& features, const Tensor& neighbors,
                                                reduce_t reduce, bool with_winners) {
  const int64_t gap = features.size(0);
  const Tensor source = with_gap_row(widened(features));
  const Tensor table = gaps_to_end(neighbors, gap);
  const Tensor counts = table.ne(gap).sum(1, /*keepdim=*/false, at::kInt);
  Tensor pooled = source.new_zeros({table.size(0), source.size(1)});
  const Tensor winners = reduce == MAX ? neighbors.new_full(pooled.sizes(), -1) : Tensor();
  for (int64_t offset = 0; offset < table.size(1); ++offset) {
    const Tensor rows = table.select(1, offset);
    const Tensor terms = source.index_select(0, rows);
    if (reduce == MAX) {
      const Tensor wins = winners.lt(0)
                              .logical_or(beats_each(terms, pooled))
                              .logical_and(rows.ne(gap).unsqueeze(1));
      pooled = at::where(wins, terms, pooled);
      winners.masked_fill_(wins, offset);
    } else {
      pooled.add_(terms);
    }
  }
  if (reduce == MEAN) {
    pooled.div_(counts.clamp_min(1).unsqueeze(1));
  }
  return {pooled.to(features.scalar_type()), counts, with_winners ? winners : Tensor()};
}

Tensor pool_backward(const Tensor& grad, const Tensor& reverse, const std::optional<Tensor>& counts,
                     const std::optional<Tensor>& winners) {
  const Tensor shares =
      with_gap_row(counts ? widened(grad).div(counts->unsqueeze(1)) : widened(grad));
  const Tensor winning_offsets = winners ? with_gap_row(*winners) : Tensor();
  const Tensor table = gaps_to_end(reverse, grad.size(0));
  const Tensor sums = shares.new_zeros({table.size(0), shares.size(1)});
  for (int64_t offset = 0; offset < table.size(1); ++offset) {
    const Tensor rows = table.select(1, offset);
    const Tensor terms = shares.index_select(0, rows);
    sums.add_(winners ? terms.where(winning_offsets.index_select(0, rows).eq(offset), 0) : terms);
  }
  return sums.to(grad.scalar_type());
}

}  // namespace

REGISTER_PORTABLE_IMPL(pool_forward_impl, pool_forward);
REGISTER_PORTABLE_IMPL(pool_backward_impl, pool_backward);

}  // namespace voxops::portable
