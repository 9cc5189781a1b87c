#include <ATen/TensorOperators.h>
#include <ATen/ops/allclose.h>
#include <ATen/ops/var_mean.h>
#include <ATen/ops/zeros_like.h>

#include "support.h"
#include "voxops/ops/normalization/instance_norm_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops::test {
namespace {

using at::Tensor;

/// The gradients come from torch's autograd, in float64 and sample by sample.
void check_instance_norm(at::ScalarType dtype, int64_t channels, const Tensor& index) {
  constexpr int64_t kSamples = 5;
  constexpr double kEps = 0.25;
  const at::ScalarType wide = dtype == at::kDouble ? at::kDouble : at::kFloat;
  const Tensor features = random(100, 120, {index.size(0), channels}, dtype);
  const Tensor grad = random(-2, 3, features.sizes(), dtype, 2);
  const Tensor weight = random(1, 4, {channels}, wide, 3);
  const Tensor bias = random(-2, 3, {channels}, wide, 4);
  const auto [order, offsets] = group_by_index_impl(index, kSamples);
  const auto [output, mean, inverse] =
      instance_norm_impl(features, index, order, offsets, weight, bias, kEps);
  const auto [of_features, weight_shares, bias_shares] =
      instance_norm_backward_impl(grad, features, index, order, offsets, weight, mean, inverse);

  const auto exact = [](const Tensor& values) { return values.cpu().to(at::kDouble, false, true); };
  const Tensor rows = exact(features).requires_grad_();
  const Tensor gain = exact(weight).requires_grad_();
  const Tensor offset = exact(bias).requires_grad_();
  Tensor wanted = at::zeros_like(rows);
  for (int64_t sample = 0; sample < kSamples; ++sample) {
    const Tensor own = index.cpu().eq(sample).nonzero().flatten();
    if (own.numel() > 0) {
      const Tensor part = rows.index_select(0, own);
      const auto [variance, centre] = at::var_mean(part, 0, /*unbiased=*/false);
      wanted =
          wanted.index_copy(0, own, (part - centre) * (variance + kEps).rsqrt() * gain + offset);
    }
  }
  wanted.backward(exact(grad));

  const double of_sums = dtype == at::kDouble ? 1e-10 : 2e-3;
  const double of_rows = at::isReducedFloatingType(dtype) ? 2e-2 : of_sums / 10;
  EXPECT_TRUE(at::allclose(exact(output), wanted, of_rows, of_rows)) << dtype;
  EXPECT_TRUE(at::allclose(exact(of_features), rows.grad(), of_rows, of_rows)) << dtype;
  EXPECT_TRUE(at::allclose(exact(weight_shares).sum(0), gain.grad(), of_sums, of_sums)) << dtype;
  EXPECT_EQ(reals(bias_shares.sum(0)), reals(offset.grad())) << dtype;
}

TEST(InstanceNorm, EqualsFloat64InBothDirections) {
  // Sample 4 is empty, and rows of -1 are in none.
  const Tensor shuffled = random(-1, 4, {3000}, at::kInt);
  const Tensor uneven = shuffled.clamp(1, 2).index_fill(0, make({5}, at::kLong), 0);
  for (const Tensor& index : {shuffled, uneven, shuffled.slice(0, 0, 9)}) {
    for (const at::ScalarType dtype : kFloatTypes) {
      for (const int64_t channels : {3, 24, 264}) {
        check_instance_norm(dtype, channels, index);
      }
    }
  }
}

}  // namespace
}  // namespace voxops::test
