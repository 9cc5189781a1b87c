#include <ATen/TensorOperators.h>

#include "support.h"
#include "voxops/ops/normalization/batch_norm_impl.h"

namespace voxops::test {
namespace {

/// Every channel alternates between 1 and 5: mean 3 and variance 4. An eps of 12 makes the
/// deviation 4.
struct Alternating {
  static constexpr int64_t kRows = 1024;
  static constexpr double kEps = 12;

  at::ScalarType dtype;
  at::ScalarType kept_as;
  int64_t channels;

  at::Tensor rows(double even, double odd) const {
    return make({even, odd}, dtype, 1).repeat({kRows / 2, channels});
  }
  at::Tensor parameter(double value) const { return make(Reals(channels, value), kept_as); }
  at::Tensor statistic(double value) const { return make(Reals(channels, value), at::kFloat); }
};

void for_each_batch(const std::function<void(const Alternating&)>& check) {
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
    for (const int64_t channels : {3, 96, 515, 1200}) {
      SCOPED_TRACE(c10::str(dtype, " x ", channels));
      check({dtype, channels == 96 ? dtype : at::kFloat, channels});
    }
  }
}

TEST(BatchNormForward, NormalisesAndKeepsTheBooks) {
  for_each_batch([](const Alternating& a) {
    const at::Tensor mean = a.parameter(1);
    const at::Tensor variance = a.parameter(2);
    const at::Tensor batches = make({6}, at::kLong).squeeze();
    const auto [output, batch_mean, inverse] = batch_norm_forward_impl(
        a.rows(1, 5), a.parameter(8), a.parameter(1), mean, variance, batches, 0.5, a.kEps);
    EXPECT_EQ(reals(output), reals(a.rows(-3, 5)));
    EXPECT_EQ(reals(batch_mean), reals(a.statistic(3)));
    EXPECT_EQ(reals(inverse), reals(a.statistic(0.25)));
    EXPECT_EQ(reals(mean), reals(a.parameter(2)));
    EXPECT_TRUE(variance.allclose(a.parameter(1 + 2.0 * a.kRows / (a.kRows - 1))));
    EXPECT_EQ(ints(batches), Ints{7});
  });
}

TEST(BatchNormBackward, RemovesTheMeanAndTheSlope) {
  for_each_batch([](const Alternating& a) {
    const auto [of_features, of_weight, of_bias] = batch_norm_backward_impl(
        a.rows(0, 4), a.rows(1, 5), a.parameter(8), a.statistic(3), a.statistic(0.25));
    EXPECT_EQ(reals(of_features), reals(a.rows(-3, 3)));
    EXPECT_EQ(reals(of_weight), reals(a.parameter(a.kRows)));
    EXPECT_EQ(reals(of_bias), reals(a.parameter(2 * a.kRows)));
  });
}

TEST(BatchNormInference, UsesTheRunningStatistics) {
  for_each_batch([](const Alternating& a) {
    const at::Tensor output = batch_norm_inference_impl(
        a.rows(1, 5), a.parameter(8), a.parameter(1), a.parameter(1), a.parameter(4), a.kEps);
    EXPECT_EQ(reals(output), reals(a.rows(1, 9)));
  });
}

/// The reference is torch's autograd in float64. It takes the kernel's own ReLU mask, since a
/// result next to 0 may round either way.
void check_batch_norm_relu(at::ScalarType dtype, int64_t channels, bool with_residual) {
  const at::Tensor features = random(-9, 9, {3001, channels}, dtype);
  const at::Tensor residual = random(-2, 2, features.sizes(), dtype, 2);
  const at::Tensor grad = random(-2, 3, features.sizes(), dtype, 3);
  const at::Tensor weight = random(-2, 3, {channels}, at::kFloat, 4);
  const at::Tensor bias = random(-1, 2, {channels}, at::kFloat, 5);
  const at::Tensor batches = make({0}, at::kLong);
  const auto [output, mean, inverse] =
      batch_norm_relu_impl(features, weight, bias, bias.clone(), bias.clone(), batches, 0.1, 0.5,
                           with_residual ? std::optional(residual) : std::nullopt);
  const auto [of_features, of_weight, of_bias, of_residual] = batch_norm_relu_backward_impl(
      grad, features, weight, bias, mean, inverse, output, with_residual);

  const auto exact = [](const at::Tensor& values) { return values.cpu().to(at::kDouble); };
  const at::Tensor rows = exact(features).requires_grad_();
  const at::Tensor gain = exact(weight).requires_grad_();
  const at::Tensor sum = (rows - rows.mean(0)) * (rows.var(0, false) + 0.5).rsqrt() * gain +
                         exact(bias) + exact(residual) * static_cast<int>(with_residual);
  const at::Tensor passed = exact(grad) * exact(output).gt(0);
  sum.backward(passed);

  const double slack = dtype == at::kFloat ? 1e-4 : 2e-2;
  EXPECT_TRUE(exact(output).allclose(sum.relu(), slack, slack)) << dtype;
  EXPECT_TRUE(exact(of_features).allclose(rows.grad(), slack, slack)) << dtype;
  EXPECT_TRUE(exact(of_weight).allclose(gain.grad(), 1e-3, 1e-3)) << dtype;
  EXPECT_EQ(reals(of_bias), reals(passed.sum(0))) << dtype;
  EXPECT_EQ(ints(batches), Ints{1});
  ASSERT_EQ(of_residual.defined(), with_residual);
  EXPECT_TRUE(!with_residual || reals(of_residual) == reals(passed));
}

TEST(BatchNormRelu, EqualsFloat64InBothDirections) {
  for (const at::ScalarType dtype : {at::kHalf, at::kBFloat16, at::kFloat}) {
    for (const int64_t channels : {3, 96}) {
      check_batch_norm_relu(dtype, channels, /*with_residual=*/false);
      check_batch_norm_relu(dtype, channels, /*with_residual=*/true);
    }
  }
}

}  // namespace
}  // namespace voxops::test
