#pragma once

#include "convolution/arguments.h"

namespace voxops::cuda {

/// The weight's gradient over each segment of a PairList, in the type that sums are made in:
/// [segment][row][group][column]. Rows and columns are padded, the columns to a multiple of 4.
struct Partials {
  void* data;
  int rows;
  int groups;
  int columns;

  constexpr int64_t pitch() const { return int64_t{groups} * columns; }
  constexpr int64_t size() const { return rows * pitch(); }
};

/// Cuts the pairs into enough shares for `wanted_blocks`, if each takes `blocks_per_share`, and
/// allocates their partials.
void share_out(Context& context, int wanted_blocks, int64_t blocks_per_share,
               WeightGradient& gradient, Partials& partials);

/// Adds each offset's partials in order, and writes the result.
void launch_sum_partials(Context& context, const WeightGradient& gradient,
                         const Partials& partials);

}  // namespace voxops::cuda
