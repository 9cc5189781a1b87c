#include "voxops/ops/boxes/overlap.h"

#include <numbers>

#include "support.h"
#include "voxops/ops/boxes/overlap_impl.h"

namespace voxops::test {
namespace {

TEST(BoxOverlap, DividesAsItsModeSays) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const at::Tensor first = unaligned(make({0, 0, 4, 2, 0}, dtype, 5));
    const at::Tensor second = make({2, 0, 2, 2, 0, 9, 0, 2, 2, 1, 0, 0, 4, 4, 0}, dtype, 5);
    EXPECT_EQ(reals(box_overlap(first, second, {.mode = "intersection"})), (Reals{2, 0, 8}));
    EXPECT_EQ(reals(box_overlap(first, second, {.mode = "iof"})), (Reals{0.25, 0, 1}));
    EXPECT_EQ(reals(box_overlap(first, second)), reals(make({0.2, 0, 0.5}, dtype)));
  }
}

TEST(BoxOverlap, ATurnedCubeLeavesAnOctagonalPrism) {
  const at::Tensor shared =
      aligned_overlap_impl(make({5, 6, 0, 2, 2, 2, 0.3}, at::kDouble, 7),
                           make({5, 6, 1, 2, 2, 2, 0.3 + std::numbers::pi / 4}, at::kDouble, 7),
                           OverlapMode::intersection);
  EXPECT_NEAR(reals(shared)[0], 8 * (std::numbers::sqrt2 - 1), 1e-14);
}

TEST(BoxOverlap, GradientsFollowTheInnerFaces) {
  // The boxes share 3 by 1 by 2, at the first one's upper front left corner.
  for (const at::ScalarType dtype : {at::kFloat, at::kDouble}) {
    const auto [first, second] = aligned_overlap_backward_impl(
        make({2}, dtype), make({0, 0, 0, 4, 4, 4, 0}, dtype, 7),
        make({1, 3, 2, 4, 4, 4, 0}, dtype, 7), OverlapMode::intersection);
    EXPECT_EQ(reals(first), (Reals{4, 12, 6, 2, 6, 3, 0}));
    EXPECT_EQ(reals(second), (Reals{-4, -12, -6, 2, 6, 3, 0}));
  }
}

TEST(BoxOverlap, NamesAWrongColumnCount) {
  const at::Tensor boxes = make(Reals(6, 1), at::kFloat, 6);
  EXPECT_TRUE(fails_with([&] { box_overlap(boxes, boxes); }, {"first", "5 or 7 columns"}));
}

}  // namespace
}  // namespace voxops::test
