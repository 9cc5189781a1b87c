#pragma once

#include <cstdint>
#include <span>

#include "support/context.h"
#include "voxops/ops/coordinates/column_steps.h"
#include "voxops/ops/coordinates/offset_classes.h"

namespace voxops::cuda {

/// Offsets on the device, sorted by their class (see ops/coordinates/offset_classes.h). A *move* is
/// an offset at its place in the sorted order, in which those of a class keep their own order.
struct OffsetClasses {
  /// The moves of a class.
  struct Range {
    int first = 0;
    int count = 0;
  };

  ColumnSteps grid;
  int volume;  ///< the number of offsets
  int classes;
  int largest_class;
  const int32_t* moves;       ///< [volume, 1 + D], with 0 for the sample; aligned to 16 bytes
  const int32_t* origins;     ///< [volume]: the number that each move has as an offset
  const int32_t* remainders;  ///< [classes, D], in lexicographic order
  const int32_t* starts;      ///< [classes + 1]: the first move of each class

  /// The moves that take the coordinate row `row` onto the grid.
  constexpr Range moves_for(const int32_t* row) const {
    int low = 0;
    int high = classes;
    while (low < high) {
      const int middle = (low + high) / 2;
      const int order = compare(row, middle);
      if (order == 0) {
        return {.first = starts[middle], .count = starts[middle + 1] - starts[middle]};
      }
      if (order < 0) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return {};
  }

 private:
  /// Negative, zero or positive, as the row's remainders come before those of a class, equal them,
  /// or come after them.
  constexpr int compare(const int32_t* row, int number) const {
    const int axes = grid.columns - 1;
    int order = 0;
    for (int axis = 0; order == 0 && axis < axes; ++axis) {
      order = grid_remainder(row[1 + axis], grid.of[1 + axis]) - remainders[number * axes + axis];
    }
    return order;
  }
};

/// Sorts the host's `offsets`, which are rows of D values, into scratch memory.
OffsetClasses classify_offsets(Context& context, std::span<const int32_t> offsets,
                               const ColumnSteps& grid);

}  // namespace voxops::cuda
