#pragma once

#include <algorithm>
#include <cstdint>

namespace voxops::cuda {

/// The rows of a matrix, of which a counted call (see counted_impl.h) uses only the first few.
struct LiveRows {
  int capacity;
  const int32_t* count = nullptr;  ///< on the device; null if every row is live

  /// Only device code may ask.
  constexpr int live() const {
    return count == nullptr ? capacity : std::min(std::max(*count, 0), capacity);
  }
};

}  // namespace voxops::cuda
