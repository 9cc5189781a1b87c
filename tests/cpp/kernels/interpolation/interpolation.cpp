#include "voxops/ops/interpolation/interpolation.h"

#include <ATen/OpMathType.h>

#include <cmath>

#include "support.h"
#include "voxops/ops/interpolation/interpolation_impl.h"

namespace voxops::test {
namespace {

TEST(WeightedSum, SkipsGapsAndGivesZeroForNoTerms) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const int64_t channels : {1, 8, 37}) {
      const at::Tensor sums = weighted_sum_impl(
          make({2, 4}, dtype, 1).repeat({1, channels}), make({1, -1, 0, 2, 1}, at::kInt),
          make({0.25, 9, 3, 9, -1}, at::toOpMathType(dtype)), make({0, 3, 3, 5}, at::kInt));
      EXPECT_EQ(reals(sums), reals(make({7, 0, -4}, dtype, 1).repeat({1, channels})));
    }
  }
}

TEST(WeightedSum, IgnoresTheWeightOfAGap) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor sums = weighted_sum_impl(
        make({2}, dtype, 1), make({-1, 0, 1}, at::kInt),
        make({HUGE_VAL, 3, std::nan("")}, at::toOpMathType(dtype)), make({0, 3}, at::kInt));
    EXPECT_EQ(reals(sums), Reals{6});
  }
}

TEST(WeightedSum, RoundsEachProductBeforeItIsAdded) {
  // The two terms cancel. A fused multiply-add would leave the rounding error of the first, which
  // this weight makes large enough to show in every dtype.
  constexpr double kWeight = 1e6 / 7;
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const int64_t channels : {1, 8, 37}) {
      const at::Tensor sums = weighted_sum_impl(
          make(Reals(channels, 11), dtype, channels), make({0, 0}, at::kInt),
          make({kWeight, -kWeight}, at::toOpMathType(dtype)), make({0, 2}, at::kInt));
      EXPECT_EQ(reals(sums), Reals(channels, 0));
    }
  }
}

TEST(Splat, NamesPointsThatAreAScalar) {
  CoordinateManager manager(1);
  const at::Tensor scalar = make({0}, at::kFloat).squeeze(0);
  EXPECT_TRUE(fails_with([&] { splat(manager, scalar, make({4}, at::kFloat, 1)); },
                         {"splat: points must be 2-dimensional"}));
}

TEST(Interpolate, ReadsWhatSplatWrote) {
  CoordinateManager manager(1);
  const at::Tensor points = make({0, -0.75, 0, 0.5}, at::kFloat, 2);
  const Splatted grid = splat(manager, points, make({4, 2}, at::kFloat, 1));
  EXPECT_EQ(ints(manager.coordinates(grid.key)), (Ints{0, -1, 0, 0, 0, 1}));
  EXPECT_EQ(reals(grid.features), (Reals{3, 2, 1}));
  EXPECT_EQ(reals(interpolate(manager, grid.key, grid.features, points).features),
            (Reals{2.75, 1.5}));
}

}  // namespace
}  // namespace voxops::test
