#pragma once

// Free of torch, so that device code can share the formula.

#include <cstdint>

#include "voxops/ops/common/limits.h"

namespace voxops {

/// Where coordinate rows lie in a dense tensor [B, C, X1, ..., XD] or [B, X1, ..., XD, C]. Each
/// array has a value for the sample column, and then one for each axis.
struct DenseGrid {
  int64_t low[1 + kMaxDimensions];   ///< the coordinate of the first cell, within int32
  int32_t step[1 + kMaxDimensions];  ///< at least 1
  int64_t size[1 + kMaxDimensions];  ///< in cells; may be 0
  int columns;
  bool channels_first;

  /// The cells of one sample.
  constexpr int64_t plane() const {
    int64_t cells = 1;
    for (int column = 1; column < columns; ++column) {
      cells *= size[column];
    }
    return cells;
  }

  /// The row-major number of the cell that holds `row`, counted over all samples, or -1.
  constexpr int64_t cell_of(const int32_t* row) const {
    int64_t cell = 0;
    for (int column = 0; column < columns; ++column) {
      const int64_t distance = row[column] - low[column];
      const int64_t place = static_cast<uint32_t>(distance) / static_cast<uint32_t>(step[column]);
      if (distance < 0 || place >= size[column]) {
        return -1;
      }
      cell = cell * size[column] + place;
    }
    return cell;
  }
};

}  // namespace voxops
