#pragma once

// RoI-aware pooling's tensors (see pool_cells_impl) as plain pointers. Free of torch, so that
// device code can share it.

#include <cstdint>

#include "voxops/ops/common/reduction.h"
#include "voxops/ops/regions/box_frame.h"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::regions {

/// How boxes are cut into cells, and what a cell does with its points' features.
struct CellPooling {
  Xyz<int> grid;
  int64_t channels;
  reduce_t reduce;

  constexpr int cells_per_box() const { return grid.x * grid.y * grid.z; }
  /// How many entries of `decisive_rows` a cell has.
  constexpr int64_t rows_per_cell() const { return reduce == MAX ? channels : 1; }
};

template <class Value>
struct CellPoolForward : CellPooling {
  int capacity;
  const Value* features;
  Value* pooled;
  int32_t* counts;
  int32_t* decisive_rows;

  /// Adds the `fresh` points at `rows` to one channel of a cell that has `earlier` ones. A mean is
  /// left as a sum.
  constexpr void add(int64_t cell, int64_t channel, int earlier, const int* rows, int fresh) const {
    const int64_t entry = cell * channels + channel;
    Value result = pooled[entry];
    int winner = -1;
    for (int point = 0; point < fresh; ++point) {
      const Value value = features[rows[point] * channels + channel];
      if (reduce != MAX) {
        result += value;
      } else if (earlier + point == 0 || beats(value, result)) {
        result = value;
        winner = rows[point];
      }
    }
    pooled[entry] = result;
    if (winner >= 0) {
      decisive_rows[entry] = winner;
    }
  }

  /// Records that add() has been called with these arguments for every channel.
  constexpr void count(int64_t cell, int earlier, const int* rows, int fresh) const {
    counts[cell] = earlier + fresh;
    if (reduce != MAX && fresh > 0) {
      decisive_rows[cell] = rows[fresh - 1];
    }
  }

  /// Turns a complete cell's sums into means.
  constexpr void divide_by_count(int64_t cell) const {
    const int count = counts[cell];
    for (int64_t channel = 0; count > 1 && channel < channels; ++channel) {
      pooled[cell * channels + channel] /= static_cast<Value>(count);
    }
  }
};

template <class Value>
struct CellPoolBackward : CellPooling {
  const Value* pooled_grad;
  const int32_t* counts;
  const int32_t* decisive_rows;
  Value* features_grad;

  /// What one channel of a cell gives to the point `row`, which lies in it.
  constexpr Value share(int64_t cell, int64_t channel, int row) const {
    const Value grad = pooled_grad[cell * channels + channel];
    if (reduce == MAX) {
      return decisive_rows[cell * channels + channel] == row ? grad : 0;
    }
    const Value part = reduce == MEAN ? grad / static_cast<Value>(counts[cell]) : grad;
    return row <= decisive_rows[cell] ? part : 0;
  }
};

}  // namespace voxops::regions
