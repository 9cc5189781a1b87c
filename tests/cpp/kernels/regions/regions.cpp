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

TEST(BoxCells, ListsPairsByBoxAndDropsWhatOverflows) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const at::Tensor points = points_along_x({1, -1, 1, 7, 1}, dtype).unsqueeze(0);
    const at::Tensor boxes = boxes_along_x({{0, 4}, {20, 1}, {4, 8}}, dtype).unsqueeze(0);
    const auto [rows, cells] = box_cells_impl(points, boxes, {}, {}, {2, 1, 1}, /*capacity=*/2);
    EXPECT_EQ(ints(rows), (Ints{0, 1, 2, 4, 0, 2, 3, 4}));
    EXPECT_EQ(ints(cells), (Ints{1, 0, 1, -1, 4, 4, 5, -1}));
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

TEST(TakeRows, GivesZerosForGapsAtAnyWidthAndAlignment) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const int64_t channels : {1, 8, 133}) {
      const at::Tensor steps = random(1, 9, {1, channels}, dtype);
      const at::Tensor features = make({2, 4}, dtype, 1).mul(steps);
      const at::Tensor rows = make({1, -1, 0, 2, 1}, at::kInt).repeat({500});
      const Reals want = reals(make({4, 0, 2, 0, 4}, dtype, 1).mul(steps).repeat({500, 1}));
      EXPECT_EQ(reals(take_rows_impl(features, rows)), want);
      EXPECT_EQ(reals(take_rows_impl(unaligned(features), rows)), want);
    }
  }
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
