#pragma once

#include <algorithm>
#include <cstdint>

namespace voxops::cuda {

/// Divides numbers from 0 to 2^31 - 1 by one that the host knows. A GPU has no instruction for
/// that, and this multiplication is several times shorter than what the compiler puts in its place.
class Divisor {
 public:
  /// A `divisor` of 0 counts as 1.
  explicit Divisor(int divisor) : reciprocal_((uint64_t{1} << 63) / std::max(divisor, 1) + 1) {}

  /// The reciprocal is too large by at most 2^-63, and so the quotient by less than 1 / divisor.
  __device__ int divide(int dividend) const {
    const uint32_t doubled = static_cast<uint32_t>(dividend) << 1;
    return static_cast<int>(__umul64hi(doubled, reciprocal_));
  }

 private:
  uint64_t reciprocal_;
};

}  // namespace voxops::cuda
