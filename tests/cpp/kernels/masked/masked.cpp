#include "support.h"
#include "voxops/ops/masked/masked_impl.h"

namespace voxops::test {
namespace {

using at::Tensor;

Tensor two_by_three(at::ScalarType dtype) {
  return make({1, 2, 3, 4, 5, 6}, dtype).view({1, 1, 2, 3});
}

TEST(MaskedIm2col, GathersWindowsWithZerosOutside) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const Tensor col = random(7, 9, {4, 2}, dtype);
    masked_im2col_forward_impl(two_by_three(dtype), make({0, 1}, at::kLong),
                               make({1, 0}, at::kLong), col, 2, 2, 1, 0);
    EXPECT_EQ(reals(col), (Reals{0, 1, 0, 2, 2, 4, 3, 5}));
  }
}

TEST(MaskedCol2im, AssignsTheListedPixelsAlone) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const Tensor image = two_by_three(dtype);
    masked_col2im_forward_impl(make({8, 9}, dtype, 2), make({1, 0}, at::kLong),
                               make({2, 1}, at::kLong), image, 2, 3, 1);
    EXPECT_EQ(reals(image), (Reals{1, 9, 3, 4, 5, 8}));
  }
}

// Each output reads the pixel to its left, itself and the one to its right.
constexpr Window kAlongRows{.y = {2, 1, 1, 0, 1}, .x = {3, 3, 1, 1, 1}};

TEST(MaskedConv2dForward, ComputesUnderTheMaskInEitherLayout) {
  for (const at::ScalarType dtype : kFloatTypes) {
    for (const auto format : {at::MemoryFormat::Contiguous, at::MemoryFormat::ChannelsLast}) {
      const Tensor image = two_by_three(dtype).repeat({1, 2, 1, 1}).contiguous(format);
      const Tensor weight = make({1, 0, 2, 0, 0, 1, 0, 1, 4, 0, 4, 0}, dtype).view({3, 1, 2, 2});
      const Tensor mask = make({1, 0, 0, -1, 1, 1}, dtype).view({1, 2, 3});
      const Tensor output =
          masked_conv2d_forward_impl(image, mask, weight, make({1, 0}, dtype), kAlongRows);
      EXPECT_TRUE(output.is_contiguous(format));
      EXPECT_EQ(reals(output), (Reals{17, 0, 0, 0, 61, 16, 2, 0, 0, 0, 10, 12}));
    }
  }
}

TEST(MaskedConv2dBackward, IgnoresTheGradientOffTheMask) {
  for (const at::ScalarType dtype : kFloatTypes) {
    const auto [input, weight] = masked_conv2d_backward_impl(
        make({1, 9, 9, 9, 2, 9}, dtype, 1), two_by_three(dtype),
        make({1, 0, 0, 0, 1, 0}, at::kBool).view({1, 2, 3}),
        make({1, 2, 4}, dtype).view({3, 1, 1, 1}), kAlongRows, true, true);
    EXPECT_EQ(reals(input), (Reals{2, 4, 0, 2, 4, 8}));
    EXPECT_EQ(reals(weight), (Reals{8, 11, 14}));
  }
}

}  // namespace
}  // namespace voxops::test
