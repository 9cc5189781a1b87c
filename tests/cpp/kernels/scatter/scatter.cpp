#include "voxops/ops/scatter/scatter.h"

#include "support.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops::test {
namespace {

/// Voxel 0 holds point 1. Voxel 1 holds points 0, 3, 4 and 5, of which 3 and 4 tie. Point 2 is
/// dropped.
struct Example {
  explicit Example(at::ScalarType dtype)
      : features(make({1, -7, 9, 5, 5, -3}, dtype, 1)), grad(make({2, 8}, dtype, 1)) {}

  at::Tensor features;
  at::Tensor grad;
  at::Tensor coords = make({2, 0, 0, 9, 2, -1, 2, 0, 2, 0, 2, 0}, at::kInt, 2);
  at::Tensor point_to_voxel = make({1, 0, -1, 1, 1, 1}, at::kInt);
  at::Tensor order = make({1, 0, 3, 4, 5, 2}, at::kInt);
  at::Tensor offsets = make({0, 1, 5}, at::kInt);
  at::Tensor counts = make({1, 4}, at::kInt);
};

struct Expected {
  reduce_t reduce;
  Reals output;
  Reals gradient;
};

void for_each_example(const std::function<void(const Example&, const Expected&)>& check) {
  for (const at::ScalarType dtype : kFloatTypes) {
    SCOPED_TRACE(dtype);
    check(Example(dtype), {.reduce = SUM, .output = {-7, 8}, .gradient = {8, 2, 0, 8, 8, 8}});
    check(Example(dtype), {.reduce = MEAN, .output = {-7, 2}, .gradient = {2, 2, 0, 2, 2, 2}});
    check(Example(dtype), {.reduce = MAX, .output = {-7, 5}, .gradient = {0, 2, 0, 8, 0, 0}});
  }
}

TEST(DynamicPointToVoxelForward, ReturnsFeaturesCoordinatesMapAndCounts) {
  for_each_example([](const Example& e, const Expected& expected) {
    const auto outputs = dynamic_point_to_voxel_forward_impl(e.features, e.coords, expected.reduce);
    ASSERT_EQ(outputs.size(), 4);
    EXPECT_EQ(reals(outputs[0]), expected.output);
    EXPECT_EQ(ints(outputs[1]), (Ints{0, 9, 2, 0}));
    EXPECT_EQ(ints(outputs[2]), ints(e.point_to_voxel));
    EXPECT_EQ(ints(outputs[3]), ints(e.counts));
  });
}

TEST(DynamicPointToVoxelBackward, OverwritesEveryGradient) {
  for_each_example([](const Example& e, const Expected& expected) {
    const at::ScalarType dtype = e.features.scalar_type();
    at::Tensor result = random(50, 60, {6, 1}, dtype);
    dynamic_point_to_voxel_backward_impl(result, e.grad, e.features,
                                         make(expected.output, dtype, 1), e.point_to_voxel,
                                         e.counts, expected.reduce);
    EXPECT_EQ(reals(result), expected.gradient);
  });
}

TEST(ReduceGroups, ReducesAndNamesTheWinners) {
  for_each_example([](const Example& e, const Expected& expected) {
    const bool is_max = expected.reduce == MAX;
    const auto [output, winners] = reduce_groups_impl(e.features, e.point_to_voxel, e.order,
                                                      e.offsets, true, expected.reduce, is_max);
    EXPECT_EQ(reals(output), expected.output);
    if (is_max) {
      EXPECT_EQ(ints(winners), (Ints{1, 3}));
    }
  });
}

TEST(ReduceGroups, GivesAnEmptyVoxelZero) {
  const at::Tensor point_to_voxel = make({1}, at::kInt);
  const auto [order, offsets] = group_by_index_impl(point_to_voxel, 3);
  const at::Tensor features = make({-4}, at::kFloat, 1);
  const auto [maxima, winners] =
      reduce_groups_impl(features, point_to_voxel, order, offsets, true, MAX, true);
  EXPECT_EQ(reals(maxima), (Reals{0, -4, 0}));
  EXPECT_EQ(ints(winners), (Ints{-1, 0, -1}));
  EXPECT_EQ(reals(std::get<0>(
                reduce_groups_impl(features, point_to_voxel, order, offsets, true, MEAN, false))),
            (Reals{0, -4, 0}));
}

TEST(ReduceGroups, SharesOutCrowdedVoxels) {
  for (const int64_t channels : {1, 8, 37}) {
    const at::Tensor features = random(-99, 99, {30'000, channels}, at::kFloat);
    const at::Tensor point_to_voxel = random(0, 3, {30'000}, at::kInt, /*seed=*/2);
    const auto [order, offsets] = group_by_index_impl(point_to_voxel, 3);
    const auto sums =
        reduce_groups_impl(features, point_to_voxel, order, offsets, true, SUM, false);
    const auto maxima =
        reduce_groups_impl(features, point_to_voxel, order, offsets, true, MAX, true);
    for (int64_t voxel = 0; voxel < 3; ++voxel) {
      const at::Tensor others = point_to_voxel.cpu().ne(voxel).unsqueeze(1);
      const at::Tensor wide = features.cpu().to(at::kDouble);
      EXPECT_EQ(reals(std::get<0>(sums)[voxel]), reals(wide.masked_fill(others, 0).sum(0)));
      EXPECT_EQ(ints(std::get<1>(maxima)[voxel]), ints(wide.masked_fill(others, -100).argmax(0)));
    }
  }
}

TEST(ReduceGroups, StaysInBoundsOnBrokenTables) {
  const at::Tensor broken = random(-20'000, 20'000, {9000}, at::kInt);
  const at::Tensor offsets = random(-20'000, 20'000, {50}, at::kInt, /*seed=*/2);
  const at::Tensor features = random(0, 9, {9000, 4}, at::kFloat);
  const auto [output, winners] =
      reduce_groups_impl(features, broken, broken, offsets, true, MAX, true);
  EXPECT_EQ(output.sizes(), (Ints{49, 4}));
  EXPECT_TRUE(output.cpu().ge(0).logical_and(output.cpu().lt(9)).all().item<bool>());
}

TEST(ReduceGroupsBackward, RoutesByReduction) {
  for_each_example([](const Example& e, const Expected& expected) {
    const auto offsets = expected.reduce == MEAN ? std::optional(e.offsets) : std::nullopt;
    const auto winners =
        expected.reduce == MAX ? std::optional(make({1, 3}, at::kInt, 1)) : std::nullopt;
    EXPECT_EQ(reals(reduce_groups_backward_impl(e.grad, e.point_to_voxel, offsets, winners,
                                                expected.reduce)),
              expected.gradient);
  });
}

TEST(DynamicScatter, ReusesItsGroupingAndRoutesGradients) {
  const Example e(at::kFloat);
  const Scattered means = dynamic_scatter(e.features.requires_grad_(), e.coords);
  EXPECT_EQ(reals(means.features), (Reals{-7, 2}));
  dynamic_scatter(e.features, means.grouping, "max").backward(e.grad);
  EXPECT_EQ(reals(e.features.grad()), (Reals{0, 2, 0, 8, 0, 0}));
}

}  // namespace
}  // namespace voxops::test
