#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "voxops/ops/coordinates/column_steps.h"
#include "voxops/ops/coordinates/coordinate_table.h"
#include "voxops/ops/coordinates/offset_classes.h"

namespace voxops::cpu {

/// Tells which offsets move a row onto a grid, without trying the others. A row looks up its class
/// (see ops/coordinates/offset_classes.h) in a hash table of the classes' remainders.
class OffsetClasses {
 public:
  /// `offsets` holds K rows of D values, and `grid` holds D values from 1 to 2^31 - 1.
  OffsetClasses(c10::ArrayRef<int32_t> offsets, c10::ArrayRef<int64_t> grid);

  /// The numbers of the offsets that move `row` onto the grid, in ascending order.
  template <class Width>
  std::span<const int32_t> offsets_for(const int32_t* row, Width columns) const {
    GridRemainders remainders;
    remainders[0] = 0;
    for (int column = 1; column < columns; ++column) {
      remainders[column] = grid_remainder(row[column], grid_.of[column]);
    }
    const auto at = [&](int column) { return remainders[column]; };
    const CoordinateTable<Width> classes = table(columns);
    const int found = classes.find(classes.probe(at), at);
    return found < 0 ? std::span<const int32_t>() : members_[found];
  }

 private:
  template <class Width>
  CoordinateTable<Width> table(Width columns) const {
    return {slots_.get(), remainders_.data(), static_cast<int>(members_.size()), columns};
  }

  ColumnSteps grid_;
  std::vector<int32_t> remainders_;  ///< a row for each class
  std::vector<std::vector<int32_t>> members_;
  std::unique_ptr<uint32_t[]> slots_;
};

}  // namespace voxops::cpu
