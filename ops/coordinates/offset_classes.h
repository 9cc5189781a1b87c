#pragma once

// Which offsets move a row onto a grid depends only on the row's remainders modulo the grid. The
// offsets that need the same remainders are a *class*, so a row has a use for at most one class.
// Each backend stores the classes in the form that it searches fastest.
//
// Free of torch, so that device code can share it.

#include <array>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "voxops/ops/coordinates/column_steps.h"

namespace voxops {

/// The remainder of `value` modulo a positive `step`. It is never negative.
constexpr int32_t grid_remainder(int32_t value, int32_t step) {
  if ((step & (step - 1)) == 0) {  // Most steps are powers of two, which need no division.
    return value & (step - 1);
  }
  const int32_t rest = value % step;
  return rest < 0 ? rest + step : rest;
}

/// A row's remainders, laid out as a coordinate row of sample 0.
using GridRemainders = std::array<int32_t, 1 + kMaxDimensions>;

/// For each class, the remainders that a row needs, and the numbers of its offsets in ascending
/// order. `offsets` holds rows of D values, and all steps of `grid` are positive.
inline std::map<GridRemainders, std::vector<int32_t>> offsets_by_remainders(
    std::span<const int32_t> offsets, const ColumnSteps& grid) {
  const int axes = grid.columns - 1;
  std::map<GridRemainders, std::vector<int32_t>> classes;
  for (int32_t offset = 0; offset < std::ssize(offsets) / axes; ++offset) {
    GridRemainders needed{};
    for (int axis = 0; axis < axes; ++axis) {
      // The offset's own remainder is taken first, since its negative cannot overflow.
      const int32_t step = grid.of[1 + axis];
      needed[1 + axis] = grid_remainder(-grid_remainder(offsets[offset * axes + axis], step), step);
    }
    classes[needed].push_back(offset);
  }
  return classes;
}

}  // namespace voxops
