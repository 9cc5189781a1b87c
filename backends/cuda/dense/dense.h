#pragma once

#include "support/context.h"
#include "voxops/ops/dense/dense_grid.h"

namespace voxops::cuda {

/// Rows of features, and the dense tensor in which they have their cells. A launcher reads one of
/// the two, and writes all of the other.
struct DenseRows {
  DenseGrid grid;
  const int32_t* coords;  ///< [rows, grid.columns]
  int rows;
  int64_t channels;  ///< at least 1
  int value_bytes;   ///< 1, 2, 4, 8 or 16
  void* features;
  void* dense;

  /// The cells of all samples.
  constexpr int64_t cells() const { return grid.size[0] * grid.plane(); }

  /// The cell of a row, or -1.
  constexpr int64_t cell_of(int64_t row) const { return grid.cell_of(coords + row * grid.columns); }
};

/// Which of the two is written.
enum class Towards : std::uint8_t { dense, rows };

/// A thread takes a piece of a row, and finds its cell. That suits channels last, where a cell lies
/// in one piece. With channels first, each value costs a whole sector of memory.
void launch_by_rows(const Context& context, const DenseRows& arguments, Towards towards);

/// For channels first. An index of 4 bytes for each cell gives its row, and a thread transposes a
/// small tile in its registers. The dense tensor is touched once, in whole sectors.
void launch_by_cells(Context& context, const DenseRows& arguments, Towards towards);

}  // namespace voxops::cuda
