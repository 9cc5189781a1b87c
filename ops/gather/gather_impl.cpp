#include "voxops/ops/gather/gather_impl.h"

#include <ATen/ops/constant_pad_nd.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/gather/gather_tensors.h"

namespace voxops::gathering {
namespace {

using at::Tensor;

/// The rows of all samples as one matrix [B * rows, C].
Tensor stacked(const Tensor& batch, bool channels_first) {
  return (channels_first ? batch.transpose(1, 2) : batch).flatten(0, 1).contiguous();
}

/// The reverse of stacked(), for samples of `rows` rows that are otherwise `like` another batch.
Tensor unstacked(const Tensor& matrix, const BatchShape& like, int64_t rows) {
  const Tensor batch = matrix.view({like.samples, rows, like.channels});
  return like.channels_first ? batch.transpose(1, 2).contiguous() : batch;
}

/// Reads one term of all results at a time, so that nothing is K times as large as they are.
class TermReader {
 public:
  TermReader(const Tensor& features, const Tensor& rows, bool channels_first)
      : padded_(at::constant_pad_nd(stacked(features, channels_first), {0, 0, 0, 1})) {
    const int64_t points = BatchShape::of(features.sizes(), channels_first).rows;
    const Tensor numbers = number_cells_impl(rows.flatten(1).unsqueeze(2), points)
                               .view({rows.size(0) * rows.size(1), rows.size(2)});
    is_gap_ = numbers.lt(0);
    sources_ = gaps_to_end(numbers, padded_.size(0) - 1);
  }

  /// bool [B * M, K].
  const Tensor& is_gap() const { return is_gap_; }

  /// [B * M, C], with zeros in the gaps.
  Tensor read(int64_t term) const { return padded_.index_select(0, sources_.select(1, term)); }

 private:
  Tensor padded_;  ///< the stacked features, and then a row of zeros
  Tensor is_gap_;
  Tensor sources_;
};

Tensor default_gather(const Tensor& features, const Tensor& rows,
                      const std::optional<Tensor>& weights, bool channels_first) {
  const BatchShape shape = BatchShape::of(features.sizes(), channels_first);
  const TermReader terms(features, rows, channels_first);
  if (!weights) {
    return unstacked(terms.read(0), shape, rows.size(1));
  }
  const Tensor factors = weights->flatten(0, 1).masked_fill(terms.is_gap(), 0);
  const Tensor sums = factors.new_zeros({factors.size(0), shape.channels});
  for (int64_t term = 0; sums.numel() > 0 && term < factors.size(1); ++term) {
    sums.add_(widened(terms.read(term)).mul_(factors.narrow(1, term, 1)));
  }
  return unstacked(sums.to(features.scalar_type()), shape, rows.size(1));
}

Tensor default_gather_backward(const Tensor& grad, const std::optional<Tensor>& weights,
                               const Tensor& sources, const Tensor& order, const Tensor& offsets,
                               int64_t points, bool channels_first) {
  const BatchShape shape = BatchShape::of(grad.sizes(), channels_first);
  const auto sum_by_point = [&](const Tensor& of_uses) {
    return std::get<0>(reduce_groups_impl(of_uses, sources, order, offsets, /*crowded=*/true, SUM,
                                          /*with_winners=*/false));
  };
  const Tensor of_results = stacked(grad, channels_first);
  if (!weights) {
    return unstacked(sum_by_point(of_results), shape, points);
  }
  // The uses of so many channels take no more memory than `grad` or the weights do.
  const int64_t width =
      std::max<int64_t>(shape.channels / std::max<int64_t>(weights->size(2), 1), 1);
  const Tensor factors = weights->flatten(0, 1).unsqueeze(2);
  const Tensor sums = grad.new_empty({shape.samples * points, shape.channels});
  for (int64_t first = 0; first < shape.channels; first += width) {
    const Tensor of_uses = factors.mul(of_results.slice(1, first, first + width).unsqueeze(1));
    sums.slice(1, first, first + width).copy_(sum_by_point(of_uses.flatten(0, 1).contiguous()));
  }
  return unstacked(sums, shape, points);
}

Tensor default_weight_gradient(const Tensor& grad, const Tensor& features, const Tensor& rows,
                               bool channels_first) {
  const TermReader terms(features, rows, channels_first);
  const Tensor of_results = widened(stacked(grad, channels_first));
  const Tensor products = of_results.new_empty(terms.is_gap().sizes());
  for (int64_t term = 0; products.numel() > 0 && term < rows.size(2); ++term) {
    products.select(1, term).copy_(widened(terms.read(term)).mul_(of_results).sum(1));
  }
  return products.masked_fill_(terms.is_gap(), 0).view(rows.sizes());
}

}  // namespace
}  // namespace voxops::gathering

namespace voxops {

VOXOPS_DEFINE_IMPL(gather_impl, gathering::default_gather);
VOXOPS_DEFINE_IMPL(gather_backward_impl, gathering::default_gather_backward);
VOXOPS_DEFINE_IMPL(gather_weight_gradient_impl, gathering::default_weight_gradient);

}  // namespace voxops
