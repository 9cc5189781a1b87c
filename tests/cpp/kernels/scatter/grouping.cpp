#include <algorithm>

#include "support.h"
#include "voxops/ops/scatter/grouping_impl.h"

namespace voxops::test {
namespace {

void expect_sorted_groups(const at::Tensor& coords) {
  Ints expected_coords;
  Ints expected_voxels(coords.size(0), -1);
  Ints expected_order;
  Ints expected_offsets{0};
  for (const auto& [row, points] : members(coords)) {
    if (std::ranges::min(row) >= 0) {
      expected_coords.insert(expected_coords.end(), row.begin(), row.end());
      for (const int64_t point : points) {
        expected_voxels[point] = std::ssize(expected_offsets) - 1;
        expected_order.push_back(point);
      }
      expected_offsets.push_back(std::ssize(expected_order));
    }
  }
  for (int64_t point = 0; point < coords.size(0); ++point) {
    if (expected_voxels[point] < 0) {
      expected_order.push_back(point);
    }
  }
  const auto [voxel_coords, point_to_voxel, order, offsets] = group_points_impl(coords);
  EXPECT_EQ(voxel_coords.scalar_type(), coords.scalar_type());
  EXPECT_EQ(ints(voxel_coords), expected_coords);
  EXPECT_EQ(ints(point_to_voxel), expected_voxels);
  EXPECT_EQ(ints(order), expected_order);
  EXPECT_EQ(ints(offsets), expected_offsets);
}

TEST(GroupPoints, MatchesAMapInAnyShape) {
  for (const at::ScalarType dtype : kIndexTypes) {
    for (const int64_t columns : {1, 3, 4, 7}) {
      for (const int64_t rows : {0, 1, 33, 5000}) {
        SCOPED_TRACE(c10::str(dtype, " ", rows, "x", columns));
        expect_sorted_groups(random(-1, 5, {rows, columns}, dtype));
      }
    }
  }
}

TEST(GroupPoints, SortsKeysOfSeveralWords) {
  const at::Tensor steps = random(-1, 4, {70'000, 4}, at::kLong).cpu();
  expect_sorted_groups(steps.mul(INT32_MAX / 3).to(at::kInt).to(device()));
  expect_sorted_groups(steps.mul(INT64_MAX / 3).to(device()));
}

TEST(GroupPoints, MatchesAMapOnMoreRowsThanThreads) {
  expect_sorted_groups(random(-1, 300, {400'000, 2}, at::kInt));
}

TEST(GroupPoints, SortsADenseClusterWithAFarOutlier) {
  const at::Tensor coords = random(0, 5000, {200'000, 1}, at::kInt).cpu();
  coords.select(0, 7).fill_(INT32_MAX);
  expect_sorted_groups(coords.to(device()));
}

TEST(GroupByIndex, AllowsEmptyVoxelsAndGaps) {
  const auto [order, offsets] = group_by_index_impl(make({3, -1, 1, 3, 6, 1}, at::kInt), 6);
  EXPECT_EQ(ints(order), (Ints{2, 5, 0, 3, 1, 4}));
  EXPECT_EQ(ints(offsets), (Ints{0, 0, 2, 2, 4, 4, 4}));
}

TEST(GroupByIndex, TakesNoPointsOrNoVoxels) {
  EXPECT_EQ(ints(std::get<1>(group_by_index_impl(make({}, at::kInt), 2))), (Ints{0, 0, 0}));
  EXPECT_EQ(ints(std::get<0>(group_by_index_impl(make({-1, 0}, at::kInt), 0))), (Ints{0, 1}));
}

TEST(GroupByIndex, MatchesAStableSort) {
  constexpr int64_t kVoxels = 150'000;
  for (const int64_t points : {3, 5000, 200'000}) {  // Few points leave long runs of empty voxels.
    const at::Tensor voxels = random(0, kVoxels, {points}, at::kInt);
    const auto [order, offsets] = group_by_index_impl(voxels, kVoxels);
    EXPECT_EQ(ints(order), ints(voxels.cpu().argsort(/*stable=*/true, 0)));
    EXPECT_EQ(ints(offsets.cpu().diff()), ints(voxels.cpu().bincount({}, kVoxels)));
  }
}

}  // namespace
}  // namespace voxops::test
