#pragma once

#include <ATen/core/Tensor.h>

namespace voxops::points {

/// distance.h's formula as ATen calls, on the last axes of two tensors that broadcast. A call for
/// each step keeps every device from fusing or reordering them.
inline at::Tensor squared_distances(const at::Tensor& first, const at::Tensor& second) {
  const auto square_of = [&](int64_t column) {
    const at::Tensor difference = first.select(-1, column).sub(second.select(-1, column));
    return difference.mul(difference);
  };
  const at::Tensor sum = square_of(0);
  for (int64_t column = 1; column < first.size(-1); ++column) {
    sum.add_(square_of(column));
  }
  return sum;
}

}  // namespace voxops::points
