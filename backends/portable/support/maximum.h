#pragma once

#include <ATen/core/Tensor.h>

namespace voxops::portable {

/// voxops::beats() of each element: whether `value` replaces an earlier `maximum`. The first NaN
/// wins, and so does the first of a tie.
inline at::Tensor beats_each(const at::Tensor& value, const at::Tensor& maximum) {
  return value.le(maximum).logical_or(maximum.isnan()).logical_not();
}

}  // namespace voxops::portable
