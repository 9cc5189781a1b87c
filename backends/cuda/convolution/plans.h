#pragma once

#include "convolution/arguments.h"

namespace voxops::cuda {

struct NeighborTable {
  const int32_t* entries;
  int rows;
  int volume;
  int sources;
};

/// Writes the rows in an order that brings together those with neighbours at the same offsets, and
/// those with the most work first.
void launch_order_rows(Context& context, const NeighborTable& table, int32_t* order);

/// Pairs are counted and placed by runs of this many rows.
inline constexpr int kRunRows = 32;

/// Writes counts[offset][run].
void launch_count_pairs(Context& context, const NeighborTable& table, int64_t* counts);

/// Writes a PairList, given the inclusive sums of those counts.
void launch_list_pairs(Context& context, const NeighborTable& table, const int64_t* ends,
                       Pair* pairs, int64_t* starts);

}  // namespace voxops::cuda
