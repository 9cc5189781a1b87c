#include "voxops/ops/segments/segments.h"

#include <ATen/ops/zeros.h>

#include "support.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/segments/segments_impl.h"

namespace voxops::test {
namespace {

TEST(NumberCells, CountsRowMajorAndDropsWhatIsOutside) {
  for (const at::ScalarType dtype : kIndexTypes) {
    const at::Tensor cells = make({1, 2, 0, 3, -1, 4, 0, 0, 2, 0, 1, 1}, dtype).view({2, 3, 2});
    EXPECT_EQ(ints(number_cells_impl(cells, {2, 3})), (Ints{5, -1, -1, 6, -1, 10}));
    EXPECT_EQ(ints(number_cells_impl(cells, {2, 0})), Ints(6, -1));
  }
  const at::Tensor wide = make({0x1p32, 1, -0x1p32}, at::kLong).view({1, 3, 1});
  EXPECT_EQ(ints(number_cells_impl(wide, {2})), (Ints{-1, 1, -1}));
}

TEST(GroupByOffsets, EqualsTheGroupingOfItsIndex) {
  for (const Reals& bounds : {Reals{0, 0, 2, 700}, Reals{5, 9, 9, 600}, Reals{-4, -1, 3, 900, 901},
                              Reals{800, 900}, Reals{3}, Reals(800, 7)}) {
    Ints want(700, -1);
    const int64_t groups = std::ssize(bounds) - 1;
    for (int64_t group = 0; group < groups; ++group) {
      const auto clamped = [&](int64_t i) { return std::clamp<int64_t>(bounds[i], 0, 700); };
      std::fill(want.begin() + clamped(group), want.begin() + clamped(group + 1), group);
    }
    const auto [index, order, offsets] = group_by_offsets_impl(make(bounds, at::kInt), 700);
    ASSERT_EQ(ints(index), want);
    const auto [sorted, starts] = group_by_index_impl(index, groups);
    EXPECT_EQ(ints(order), ints(sorted));
    EXPECT_EQ(ints(offsets), ints(starts));
  }
}

TEST(GroupByOffsets, StaysInBoundsOnDescendingOffsets) {
  const auto [index, order, offsets] = group_by_offsets_impl(random(-50, 400, {40}, at::kInt), 300);
  EXPECT_TRUE(index.cpu().ge(-1).logical_and(index.cpu().lt(39)).all().item<bool>());
  EXPECT_TRUE(order.cpu().ge(0).logical_and(order.cpu().lt(300)).all().item<bool>());
  EXPECT_TRUE(offsets.cpu().ge(0).logical_and(offsets.cpu().le(300)).all().item<bool>());
}

/// Rows of which a third lie in group 1, and the others in the even groups or in none.
at::Tensor uneven_index(int64_t rows, int64_t groups) {
  const at::Tensor spread = random(-1, groups / 2 + 1, {rows}, at::kInt, /*seed=*/5).cpu().mul(2);
  return spread.masked_fill(random(0, 3, {rows}, at::kInt, /*seed=*/6).cpu().eq(0), 1).to(device());
}

/// With few groups a GPU has one kernel, and with many it has two.
TEST(MinGroups, FindsTheLowestRowOfEachMinimum) {
  for (const auto& [dtype, channels, groups] : {std::tuple{at::kHalf, 8, 6},
                                                {at::kBFloat16, 3, 600},
                                                {at::kFloat, 24, 600},
                                                {at::kFloat, 37, 6},
                                                {at::kDouble, 19, 600}}) {
    constexpr int64_t kRows = 27'000;
    const at::Tensor features = random(-120, 120, {kRows, channels}, dtype);
    const at::Tensor index = uneven_index(kRows, groups);
    const Reals values = reals(features);
    const Ints group_of = ints(index);
    Reals minima(groups * channels, 0);
    Ints winners(groups * channels, -1);
    for (int64_t place = 0; place < kRows * channels; ++place) {
      const int64_t group = group_of[place / channels];
      const int64_t result = group * channels + place % channels;
      if (group >= 0 && group < groups && (winners[result] < 0 || values[place] < minima[result])) {
        minima[result] = values[place];
        winners[result] = place / channels;
      }
    }
    const auto [order, offsets] = group_by_index_impl(index, groups);
    const auto [got_minima, got_winners] = min_groups_impl(features, index, order, offsets, true);
    EXPECT_EQ(reals(std::get<0>(min_groups_impl(features, index, order, offsets, false))), minima);
    EXPECT_EQ(reals(got_minima), minima) << dtype;
    EXPECT_EQ(ints(got_winners), winners) << dtype;
  }
}

TEST(BevPool, SumsEachCellIntoItsPlanes) {
  for (const auto& [dtype, channels, plane] : {std::tuple{at::kHalf, 16, 35},
                                               {at::kBFloat16, 3, 35},
                                               {at::kFloat, 80, 301},
                                               {at::kFloat, 21, 64},
                                               {at::kFloat, 8, 1},
                                               {at::kDouble, 10, 35}}) {
    constexpr int64_t kRows = 27'000;
    const int64_t groups = 3 * plane;
    const at::Tensor features = random(-3, 4, {kRows, channels}, dtype);
    const at::Tensor index = uneven_index(kRows, groups);
    const at::Tensor places = index.cpu().to(at::kLong);
    const at::Tensor sums = at::zeros({groups + 4, channels})
                                .index_add_(0, places.add(2), features.cpu().to(at::kFloat));
    const at::Tensor want = sums.narrow(0, 2, groups).view({3, plane, channels}).transpose(1, 2);
    const auto [order, offsets] = group_by_index_impl(index, groups);
    for (const at::Tensor& given : {features, unaligned(features)}) {
      const at::Tensor canvas = bev_pool_impl(given, index, order, offsets, 3, plane);
      EXPECT_TRUE(canvas.is_contiguous() && canvas.cpu().equal(want.to(dtype)))
          << dtype << ", " << channels << " channels";
    }
  }
}

TEST(RankInGroup, CountsTheEarlierRowsOfEachGroup) {
  const at::Tensor index = uneven_index(5000, 40);
  std::map<int64_t, int64_t> seen;
  Ints want;
  for (const int64_t group : ints(index)) {
    want.push_back(group >= 0 && group < 40 ? seen[group]++ : -1);
  }
  const auto [order, offsets] = group_by_index_impl(index, 40);
  EXPECT_EQ(ints(rank_in_group_impl(index, order, offsets)), want);
}

TEST(ReduceByIndex, ReusesItsGroupingAndRoutesGradients) {
  const at::Tensor features = make({5, -2, 9, -2}, at::kFloat, 1).requires_grad_();
  const std::array<c10::SymInt, 2> shape{1, 3};
  const Grouping groups = group_by_index(make({0, 2, 0, 2, 0, 0, 0, 2}, at::kLong, 2), shape);
  EXPECT_EQ(reals(bev_pool(features, groups, shape)), (Reals{9, 0, 1}));
  EXPECT_EQ(ints(rank_in_group(groups)), (Ints{0, 1, 0, 2}));
  const Reduced minima = reduce_by_index(features, groups, "min", /*with_winners=*/true);
  EXPECT_EQ(ints(minima.winners), (Ints{2, -1, 1}));
  minima.features.backward(make({3, 4, 7}, at::kFloat, 1));
  EXPECT_EQ(reals(features.grad()), (Reals{0, 7, 3, 0}));
  const Grouping runs = group_by_offsets(make({0, 3, 4}, at::kInt), 4);
  EXPECT_EQ(reals(reduce_by_index(features, runs, "mean").features), (Reals{4, -2}));
}

}  // namespace
}  // namespace voxops::test
