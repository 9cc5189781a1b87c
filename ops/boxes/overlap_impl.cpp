#include "voxops/ops/boxes/overlap_impl.h"

#include <algorithm>

#include "voxops/ops/boxes/box_tensors.h"

namespace voxops {
namespace {

using at::Tensor;
using box_math::kPairsAtOnce;

/// Fills `tile`, which holds zeros, where the boxes' bounds meet.
void fill_overlap_tile(const Tensor& tile, const Tensor& first, const Tensor& second,
                       OverlapMode mode) {
  const auto a = box_math::boxes_in(first);
  const auto b = box_math::boxes_in(second);
  const Tensor near = box_math::each_meets(a, b);
  const Tensor pairs = near.nonzero();
  if (pairs.size(0) > 0) {
    tile.masked_scatter_(near, box_math::overlap(box_math::take(a, pairs.select(1, 0)),
                                                 box_math::take(b, pairs.select(1, 1)), mode));
  }
}

Tensor default_pairwise_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  Tensor result = first.new_zeros({first.size(0), second.size(0)});
  const int64_t width = std::clamp<int64_t>(second.size(0), 1, kPairsAtOnce);
  const int64_t height = kPairsAtOnce / width;
  for (int64_t row = 0; row < first.size(0); row += height) {
    for (int64_t column = 0; column < second.size(0); column += width) {
      fill_overlap_tile(result.slice(0, row, row + height).slice(1, column, column + width),
                        first.slice(0, row, row + height), second.slice(0, column, column + width),
                        mode);
    }
  }
  return result;
}

Tensor default_aligned_overlap(const Tensor& first, const Tensor& second, OverlapMode mode) {
  Tensor result = first.new_empty({first.size(0)});
  for (int64_t row = 0; row < first.size(0); row += kPairsAtOnce) {
    const auto part = [row](const Tensor& rows) { return rows.slice(0, row, row + kPairsAtOnce); };
    part(result).copy_(
        box_math::overlap(box_math::boxes_in(part(first)), box_math::boxes_in(part(second)), mode));
  }
  return result;
}

std::tuple<Tensor, Tensor> default_aligned_overlap_backward(const Tensor& grad, const Tensor& first,
                                                            const Tensor& second,
                                                            OverlapMode mode) {
  const Tensor first_grad = first.new_empty(first.sizes());
  const Tensor second_grad = second.new_empty(second.sizes());
  for (int64_t row = 0; row < first.size(0); row += kPairsAtOnce) {
    const auto part = [row](const Tensor& rows) { return rows.slice(0, row, row + kPairsAtOnce); };
    const auto [a, b] = box_math::gradients_of_rows(part(grad), part(first), part(second), mode);
    part(first_grad).copy_(a);
    part(second_grad).copy_(b);
  }
  return {first_grad, second_grad};
}

}  // namespace

VOXOPS_DEFINE_IMPL(pairwise_overlap_impl, default_pairwise_overlap);
VOXOPS_DEFINE_IMPL(aligned_overlap_impl, default_aligned_overlap);
VOXOPS_DEFINE_IMPL(aligned_overlap_backward_impl, default_aligned_overlap_backward);

}  // namespace voxops
