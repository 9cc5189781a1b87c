#include "voxops/ops/boxes/nms.h"

#include <algorithm>
#include <cmath>

#include "support.h"
#include "voxops/ops/boxes/nms_impl.h"

namespace voxops::test {
namespace {

/// Upright boxes of 3 by 1 at x = 0, 1, 2 and so on. Neighbours have an IoU of 0.5.
at::Tensor chain_of_boxes(int count, at::ScalarType dtype) {
  Reals values;
  for (int x = 0; x < count; ++x) {
    values.insert(values.end(), {x + 0.0, 0, x + 3.0, 1});
  }
  return make(values, dtype, 4);
}

TEST(Nms, KeepsEveryOtherBoxOfAChain) {
  Ints even;
  for (int row = 0; row < 2100; row += 2) {
    even.push_back(row);
  }
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    EXPECT_EQ(ints(nms(unaligned(chain_of_boxes(2100, dtype)), make(Reals(2100, 1), dtype), 0.4)),
              even);
  }
}

TEST(Nms, TakesEveryFloatingType) {
  for (const at::ScalarType dtype : kFloatTypes) {
    EXPECT_EQ(ints(nms(chain_of_boxes(5, dtype), make({1, 3, 2, 2, 2}, dtype), 0.4)), (Ints{1, 3}));
  }
}

TEST(OrderByScore, SortsWithinSamplesWithTheLowestRowFirst) {
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const auto [order, eligible] = order_by_score_impl(
        make({9, 1, 5, 5, -0.0, 0, 7, 9}, dtype), make({1, 4, 4, 7}, at::kInt), /*threshold=*/1);
    EXPECT_EQ(ints(order), (Ints{0, 2, 3, 1, 6, 4, 5, 7}));
    EXPECT_EQ(ints(eligible), (Ints{1, 0, 1, 1, 0, 0, 1, 1}));
  }
}

TEST(OrderByScore, GivesEachNanAPlaceButDoesNotAdmitIt) {
  const auto [order, eligible] = order_by_score_impl(make({NAN, 2, NAN, 3}, at::kFloat), {}, {});
  Ints rows = ints(order);
  EXPECT_TRUE(std::ranges::is_permutation(rows, Ints{0, 1, 2, 3}));
  std::erase_if(rows, [](int64_t row) { return row % 2 == 0; });
  EXPECT_EQ(rows, (Ints{3, 1}));
  EXPECT_EQ(ints(eligible), (Ints{0, 1, 0, 1}));
}

TEST(Nms, PadsEachSample) {
  const at::Tensor padded =
      nms_padded(chain_of_boxes(4, at::kFloat), make({1, 0, 2, 3}, at::kFloat), 0.4,
                 {.offsets = make({0, 3, 4}, at::kInt), .max_count = 3});
  EXPECT_EQ(ints(padded), (Ints{2, 0, -1, 3, -1, -1}));
}

TEST(Nms, ThePaddedFormNeedsItsSize) {
  EXPECT_TRUE(
      fails_with([] { nms_padded(chain_of_boxes(1, at::kFloat), make({1}, at::kFloat), 0.5, {}); },
                 {"max_count"}));
}

TEST(SuppressBoxes, WritesEachSampleAtItsOwnPlaces) {
  // Row 7 is in no sample, row 5 is not eligible, row 3 has its own class, and row 0 is one too
  // many.
  const auto [kept, counts] = suppress_boxes_impl(
      chain_of_boxes(8, at::kDouble), make({7, 6, 5, 4, 3, 2, 1, 0}, at::kLong),
      make({1, 1, 1, 1, 1, 0, 1, 1}, at::kBool), make({1, 0, 0, 1, 0, 0, 0, 0}, at::kLong),
      make({1, 4, 4, 8}, at::kInt), /*iou_threshold=*/0.4, /*max_count=*/2);
  EXPECT_EQ(ints(kept), (Ints{-1, 6, 4, -1, 3, 2, -1, -1}));
  EXPECT_EQ(ints(counts), (Ints{2, 0, 2}));
}

}  // namespace
}  // namespace voxops::test
