#pragma once

// Free of torch, so that device code can share it.

#include <cstdint>

#include "voxops/ops/common/limits.h"

namespace voxops {

/// A stride for each column of a coordinate row.
struct ColumnSteps {
  int32_t of[1 + kMaxDimensions];
  int columns;

  /// From the strides of the spatial axes. The sample column gets a step of 1.
  template <class Strides>
  static constexpr ColumnSteps from(const Strides& stride) {
    ColumnSteps steps{.of = {1}, .columns = 1};
    for (const int64_t step : stride) {
      steps.of[steps.columns++] = static_cast<int32_t>(step);
    }
    return steps;
  }

  /// Floors `value` to a multiple of its step, or to 0 if that is 0. Returns false on overflow.
  constexpr bool floor(int column, int32_t value, int32_t& result) const {
    const int32_t step = of[column];
    const int32_t rest = step == 0 ? value : value % step;
    const int64_t floored = int64_t{value} - rest - (rest < 0 ? step : 0);
    result = static_cast<int32_t>(floored);
    return floored >= INT32_MIN;
  }
};

}  // namespace voxops
