#include "voxops/ops/quantize/quantize.h"

#include <cmath>

#include "support.h"
#include "voxops/ops/quantize/quantize_impl.h"

namespace voxops::test {
namespace {

void expect_first_occurrence_order(const at::Tensor& rows) {
  std::map<int64_t, Ints> by_first_position;
  for (const auto& [row, positions] : members(rows)) {
    by_first_position[positions[0]] = positions;
  }
  Ints expected_index;
  Ints expected_inverse(rows.size(0));
  for (const auto& [first, positions] : by_first_position) {
    for (const int64_t position : positions) {
      expected_inverse[position] = std::ssize(expected_index);
    }
    expected_index.push_back(first);
  }
  const auto [index, inverse] = unique_rows_impl(rows);
  EXPECT_EQ(index.scalar_type(), at::kLong);
  EXPECT_EQ(ints(index), expected_index);
  EXPECT_EQ(ints(inverse), expected_inverse);
}

TEST(UniqueRows, MatchesAMapInAnyShape) {
  for (const at::ScalarType dtype : kIndexTypes) {
    for (const int64_t columns : {1, 3, 4, 7}) {
      for (const int64_t rows : {0, 1, 33, 5000}) {
        SCOPED_TRACE(c10::str(dtype, " ", rows, "x", columns));
        expect_first_occurrence_order(random(-2, 2, {rows, columns}, dtype));
      }
    }
  }
}

TEST(UniqueRows, MatchesAMapOnMoreRowsThanThreads) {
  expect_first_occurrence_order(random(-10, 10, {400'000, 4}, at::kInt));
}

TEST(QuantizePoints, FloorsPerAxis) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const at::ScalarType coord_dtype : kIndexTypes) {
      const auto [coords, index, inverse] =
          quantize_points_impl(make({-0.5, 3, 0.5, 4, -1, 2.5}, dtype, 2), {1.0, 2.0}, coord_dtype);
      EXPECT_EQ(coords.scalar_type(), coord_dtype);
      EXPECT_EQ(ints(coords), (Ints{-1, 1, 0, 2}));
      EXPECT_EQ(ints(index), (Ints{0, 1}));
      EXPECT_EQ(ints(inverse), (Ints{0, 1, 0}));
    }
  }
}

TEST(QuantizePoints, RefusesPointsWithNoCell) {
  for (const double value : {std::nan(""), HUGE_VAL, 3e9}) {
    const at::Tensor points = make({1, value}, at::kFloat, 1);
    EXPECT_TRUE(fails_with([&] { quantize_points_impl(points, {1.0}, at::kInt); }, {"points"}));
  }
}

TEST(VoxelLabels, MarksTheVoxelThatDisagrees) {
  const at::Tensor labels = make({7, 7, 1, 2, -100, 4}, at::kLong);
  const at::Tensor inverse = make({0, 0, 1, 1, 2, 2}, at::kLong);
  EXPECT_EQ(ints(voxel_labels_impl(labels, make({0, 2, 4}, at::kLong), inverse, -100)),
            (Ints{7, -100, -100}));
}

TEST(VoxelLabels, TreatsAnIndexOutOfRangeAsAGap) {
  const at::Tensor labels = make({7, 8, 9}, at::kLong);
  const at::Tensor inverse = make({0, -5, 99}, at::kLong);
  EXPECT_EQ(ints(voxel_labels_impl(labels, make({0, 99}, at::kLong), inverse, -1)), (Ints{7, -1}));
}

TEST(Quantize, ReducesFeaturesAndRoutesTheirGradient) {
  const at::Tensor features = make({1, 5, 3}, at::kFloat, 1).requires_grad_();
  const Quantized result =
      quantize(make({4, 9, 4}, at::kInt, 1), 1.0, {.features = features, .reduce = "mean"});
  const at::Tensor means = result.features.value_or(at::Tensor());
  EXPECT_EQ(ints(result.coords), (Ints{4, 9}));
  EXPECT_EQ(reals(means), (Reals{2, 5}));
  means.backward(make({2, 3}, at::kFloat, 1));
  EXPECT_EQ(reals(features.grad()), (Reals{1, 3, 1}));
}

}  // namespace
}  // namespace voxops::test
