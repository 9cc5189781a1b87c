#include "voxops/ops/convolution/convolution_impl.h"

#include <ATen/OpMathType.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/stack.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/precision.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

/// [G, rows, channels of a group].
Tensor by_group(const Tensor& rows, int64_t groups) {
  return rows.view({rows.size(0), groups, rows.size(1) / groups}).transpose(0, 1);
}

std::vector<Tensor> no_order(const Tensor& /*table*/, int64_t /*sources*/) {
  return {};
}

std::vector<Tensor> default_pairs(const Tensor& table, int64_t sources) {
  const Tensor present = table.ge(0).logical_and(table.lt(sources)).t();
  const Tensor targets = present.nonzero().select(1, 1).to(at::kInt);
  return {at::stack({table.t().masked_select(present), targets}, 1),
          at::constant_pad_nd(present.sum(1).cumsum(0), {1, 0})};
}

/// Calls body(offset, sources, targets) with the pairs of each offset that has any.
template <class Body>
void for_each_offset(at::TensorList pairs, const Body& body) {
  const Tensor starts = pairs[1].cpu();
  const int64_t* start = starts.const_data_ptr<int64_t>();
  for (int64_t offset = 0; offset + 1 < starts.size(0); ++offset) {
    if (start[offset] < start[offset + 1]) {
      const Tensor own = pairs[0].slice(0, start[offset], start[offset + 1]).to(at::kLong);
      body(offset, own.select(1, 0), own.select(1, 1));
    }
  }
}

/// It lists the pairs itself, so that a backend which replaces it pays for no plan.
Tensor default_forward(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                       at::TensorList /*plan*/, const OptionalTensor& bias,
                       const OptionalTensor& residual, bool relu) {
  const int64_t groups = weight.size(1);
  const Tensor source = widened(features);
  const Tensor matrices = widened(weight);
  Tensor sums = source.new_zeros({neighbors.size(0), groups * weight.size(3)});
  for_each_offset(default_pairs(neighbors, features.size(0)),
                  [&](int64_t offset, const Tensor& sources, const Tensor& targets) {
                    const Tensor rows = by_group(source.index_select(0, sources), groups);
                    sums.index_add_(0, targets,
                                    rows.bmm(matrices[offset]).transpose(0, 1).flatten(1));
                  });
  for (const OptionalTensor& term : {bias, residual}) {
    if (term) {
      sums.add_(*term);
    }
  }
  return (relu ? sums.relu_() : sums).to(features.scalar_type());
}

Tensor default_normalized(const Tensor& features, const Tensor& weight, const Tensor& neighbors,
                          at::TensorList plan, const OptionalTensor& bias, const Tensor& mean,
                          const Tensor& variance, const OptionalTensor& scale,
                          const OptionalTensor& shift, double eps, const OptionalTensor& residual,
                          bool relu) {
  const at::ScalarType wide = at::toOpMathType(features.scalar_type());
  const Tensor deviations = variance.to(wide).add(eps).rsqrt();
  const Tensor factor = scale ? deviations.mul(*scale) : deviations;
  const Tensor moved = (bias ? bias->to(wide).sub(mean) : mean.to(wide).neg()).mul(factor);
  Tensor rows = convolution_forward_impl(features, weight, neighbors, plan, {}, {}, false).to(wide);
  rows.mul_(factor).add_(shift ? moved.add(*shift) : moved);
  if (residual) {
    rows.add_(*residual);
  }
  return (relu ? rows.relu_() : rows).to(features.scalar_type());
}

Tensor default_backward_input(const Tensor& grad, const Tensor& weight, const Tensor& reverse,
                              at::TensorList plan, bool mirrored) {
  const Tensor transposed = (mirrored ? weight.flip(0) : weight).transpose(2, 3);
  return convolution_forward_impl(grad, transposed, reverse, plan, {}, {}, false);
}

Tensor default_backward_weight(const Tensor& features, const Tensor& grad, const Tensor& neighbors,
                               at::TensorList pairs, int64_t groups) {
  view_pair_list(pairs, neighbors);
  const Tensor source = widened(features);
  const Tensor upstream = widened(grad);
  const Tensor sums =
      source.new_zeros({neighbors.size(1), features.size(1) / groups, grad.size(1)});
  for_each_offset(pairs, [&](int64_t offset, const Tensor& sources, const Tensor& targets) {
    const Tensor left = by_group(source.index_select(0, sources), groups).transpose(1, 2);
    const Tensor right = by_group(upstream.index_select(0, targets), groups);
    sums[offset].copy_(left.bmm(right).transpose(0, 1).flatten(1));
  });
  return sums.to(features.scalar_type());
}

std::string default_path(const Tensor& /*weight*/) {
  return "composed";
}

}  // namespace

VOXOPS_DEFINE_IMPL(convolution_plan_impl, no_order);
VOXOPS_DEFINE_IMPL(convolution_pairs_impl, default_pairs);
VOXOPS_DEFINE_IMPL(convolution_forward_impl, default_forward);
VOXOPS_DEFINE_IMPL(convolution_normalized_impl, default_normalized);
VOXOPS_DEFINE_IMPL(convolution_backward_input_impl, default_backward_input);
VOXOPS_DEFINE_IMPL(convolution_backward_weight_impl, default_backward_weight);
VOXOPS_DEFINE_IMPL(convolution_path_impl, default_path);

PairList view_pair_list(at::TensorList pairs, const Tensor& neighbors) {
  constexpr const char* kOp = "convolution";
  TORCH_CHECK(pairs.size() == 2 && pairs[0].dim() == 2, kOp, ": pairs must be a pair list");
  Argument(kOp, "pairs", pairs[0]).columns(2, 2).dtype(at::kInt);
  Argument(kOp, "the starts of pairs", pairs[1]).shape({neighbors.size(1) + 1}).dtype(at::kLong);
  TORCH_CHECK(
      pairs[0].is_contiguous() && pairs[0].storage_offset() % 2 == 0 && pairs[1].is_contiguous(),
      kOp, ": pairs must be contiguous and aligned");
  return {.pairs = static_cast<const Pair*>(pairs[0].const_data_ptr()),
          .starts = pairs[1].const_data_ptr<int64_t>(),
          .capacity = pairs[0].size(0),
          .volume = static_cast<int>(neighbors.size(1)),
          .shares = 1};
}

}  // namespace voxops
