#pragma once

// Free of torch, so that device code can share it.

#include <cstdint>

namespace voxops {

/// The clouds of a batch, stored one after another.
struct Samples {
  const int64_t* offsets;  ///< [count + 1], or null for a single cloud
  int count;
  int points;

  /// The first point of a sample. For `count` it is the number of points.
  constexpr int start_of(int sample) const {
    return offsets != nullptr ? static_cast<int>(offsets[sample]) : sample * points;
  }

  /// The sample that holds a point.
  constexpr int holding(int point) const {
    int low = 0;
    for (int high = count; high - low > 1;) {
      const int middle = low + (high - low) / 2;
      (offsets[middle] <= point ? low : high) = middle;
    }
    return low;
  }
};

}  // namespace voxops
