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

}  // namespace
}  // namespace voxops::test
