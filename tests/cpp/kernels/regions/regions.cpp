#include "voxops/ops/regions/regions.h"

#include <numbers>

#include "support.h"
#include "voxops/ops/regions/regions_impl.h"

namespace voxops::test {
namespace {

/// Upright boxes of width and height 2 on the x axis, from pairs of a centre and a length.
at::Tensor boxes_along_x(const std::vector<std::array<double, 2>>& spans, at::ScalarType dtype) {
  Reals rows;
  for (const auto& [centre, length] : spans) {
    rows.insert(rows.end(), {centre, 0, 0, length, 2, 2, 0});
  }
  return make(rows, dtype, 7);
}

at::Tensor points_along_x(const Reals& places, at::ScalarType dtype) {
  Reals rows;
  for (const double x : places) {
    rows.insert(rows.end(), {x, 0, 0});
  }
  return make(rows, dtype, 3);
}

TEST(PointsInBoxes, TurnsWithTheYawAndPrefersTheLowestBox) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor points = make({3, 3, 0, 3, -3, 0, 0, 0, 1, 0, 0, 1.5}, dtype, 3);
    const at::Tensor boxes =
        make({0, 0, 0, 10, 2, 2, std::numbers::pi / 4, 0, 0, 0, 1, 1, 4, 0}, dtype, 7);
    EXPECT_EQ(ints(points_in_boxes(unaligned(points), unaligned(boxes))), (Ints{0, -1, 0, 1}));
    EXPECT_EQ(ints(points_in_boxes_mask(points, boxes)), (Ints{1, 0, 0, 0, 1, 1, 0, 1}));
  }
}

TEST(PointsInBoxes, KeepsSamplesApart) {
  const at::Tensor points = points_along_x({0, 0, 0, 0}, at::kFloat);
  const at::Tensor boxes = boxes_along_x({{0, 1}, {9, 1}, {9, 1}, {0, 1}}, at::kFloat);
  EXPECT_EQ(ints(points_in_boxes(points.view({2, 2, 3}), boxes.view({2, 2, 7}))),
            (Ints{0, 0, 1, 1}));
  const SceneOffsets offsets{.points = make({0, 1, 2, 3}, at::kInt),
                             .boxes = make({0, 1, 2, 4}, at::kInt)};
  EXPECT_EQ(ints(points_in_boxes(points, boxes, offsets)), (Ints{0, -1, 3, -1}));
}

TEST(CentreBoxes, RaisesOnlyZ) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor boxes = make({1, 2, 3, 4, 5, 6, 7, -1, -2, -3, 4, 5, 1, 7}, dtype, 7);
    EXPECT_EQ(reals(centre_boxes_impl(unaligned(boxes))),
              (Reals{1, 2, 6, 4, 5, 6, 7, -1, -2, -2.5, 4, 5, 1, 7}));
  }
}

TEST(PoolCells, RecordsTheRowsThatItsGradientNeeds) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor points = points_along_x({1, -1, 1, 7, 1}, dtype).unsqueeze(0);
    const at::Tensor boxes = boxes_along_x({{0, 4}, {20, 1}, {4, 8}}, dtype).unsqueeze(0);
    const at::Tensor features = make({3, -4, 5, 6, 9}, dtype, 1);
    const at::Tensor grad = make({1, 2, 4, 8, 16, 32}, dtype, 1);
    const auto check = [&](reduce_t reduce, const Reals& want, const Reals& want_grad) {
      const auto [pooled, counts, rows] =
          pool_cells_impl(points, boxes, {}, {}, features, {2, 1, 1}, /*capacity=*/2, reduce);
      EXPECT_EQ(reals(pooled), want);
      EXPECT_EQ(ints(counts), (Ints{1, 2, 0, 0, 2, 1}));
      EXPECT_EQ(ints(rows), (Ints{1, 2, -1, -1, 2, 3}));
      EXPECT_EQ(reals(pool_cells_backward_impl(points, boxes, {}, {}, grad, counts, rows, {2, 1, 1},
                                               reduce)),
                want_grad);
    };
    check(MAX, {-4, 5, 0, 0, 5, 6}, {0, 1, 18, 32, 0});
    check(MEAN, {-4, 4, 0, 0, 4, 6}, {9, 1, 9, 32, 0});
    check(SUM, {-4, 8, 0, 0, 8, 6}, {18, 1, 18, 32, 0});
  }
}

TEST(PoolCells, TakesMorePointsThanABlockListsAtOnce) {
  constexpr int kPoints = 13000;
  constexpr int kCells = 8;
  constexpr int kChannels = 9;
  const at::Tensor xs = random(0, kCells + 2, {kPoints}, at::kFloat);
  Reals places = reals(xs);
  for (double& place : places) {
    place += 0.5;
  }
  const at::Tensor points = points_along_x(places, at::kFloat).unsqueeze(0);
  const at::Tensor boxes = boxes_along_x({{kCells / 2.0, kCells}}, at::kFloat).unsqueeze(0);
  const at::Tensor features = random(-999, 999, {kPoints, kChannels}, at::kDouble);
  const Ints cell_of = ints(xs);
  const Reals values = reals(features);
  for (const int capacity : {0, 700, kPoints}) {
    Ints counts(kCells);
    Reals sums(size_t{kCells} * kChannels);
    Reals maxima = sums;
    for (int row = 0; row < kPoints; ++row) {
      const int64_t cell = cell_of[row];
      if (cell >= kCells || counts[cell] == capacity) {
        continue;
      }
      for (int channel = 0; channel < kChannels; ++channel) {
        const double value = values[row * kChannels + channel];
        double& maximum = maxima[cell * kChannels + channel];
        maximum = counts[cell] == 0 ? value : std::max(maximum, value);
        sums[cell * kChannels + channel] += value;
      }
      ++counts[cell];
    }
    for (const reduce_t reduce : {SUM, MAX}) {
      const auto got =
          pool_cells_impl(points, boxes, {}, {}, features, {kCells, 1, 1}, capacity, reduce);
      EXPECT_EQ(reals(std::get<0>(got)), reduce == SUM ? sums : maxima);
      EXPECT_EQ(ints(std::get<1>(got)), counts);
    }
  }
}

TEST(BoxSlots, KeepsRowOrderAmongManyPoints) {
  constexpr int kPoints = 5000;
  constexpr int kSlots = 700;
  const at::Tensor points = random(-4, 5, {1, kPoints, 3}, at::kFloat);
  const at::Tensor boxes = boxes_along_x({{0, 20}, {0, 1}}, at::kFloat).unsqueeze(0);
  const Ints xyz = ints(points);
  Ints want;
  for (const int64_t reach : {9, 0}) {
    Ints inside;
    for (int64_t row = 0; row < kPoints; ++row) {
      if (std::abs(xyz[3 * row]) <= reach && xyz[3 * row + 1] == 0 &&
          std::abs(xyz[3 * row + 2]) <= 1) {
        inside.push_back(row);
      }
    }
    for (int slot = 0; slot < kSlots; ++slot) {
      want.push_back(inside[slot % inside.size()]);
    }
  }
  EXPECT_EQ(ints(std::get<0>(box_slots_impl(points, boxes, {}, {}, kSlots))), want);
}

TEST(RoiPool, ReducesCellsAndRepeatsPoints) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor points = points_along_x({1, 9, 1, 1}, dtype);
    const at::Tensor features = make({-1, 50, -3, -8}, dtype, 1);
    const at::Tensor boxes = boxes_along_x({{0, 4}, {20, 1}}, dtype);
    EXPECT_EQ(reals(roi_aware_pool(points, features, boxes, {2, 1, 1})), (Reals{0, -1, 0, 0}));
    EXPECT_EQ(reals(roi_aware_pool(points, features, boxes, {1, 1, 1},
                                   {.reduce = "mean", .max_points = 2})),
              (Reals{-2, 0}));
    const RoiPoints pooled = roi_point_pool(points, features, boxes, 4);
    EXPECT_EQ(reals(pooled.features), (Reals{-1, -3, -8, -1, 0, 0, 0, 0}));
    EXPECT_EQ(ints(pooled.counts), (Ints{3, 0}));
  }
}

}  // namespace
}  // namespace voxops::test
