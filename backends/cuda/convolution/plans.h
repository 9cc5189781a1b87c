#pragma once

#include "convolution/arguments.h"

namespace voxops::cuda {

struct NeighborTable {
  const int32_t* entries;
  int rows;
  int volume;
  int sources;  ///< the rows that entries refer to; an entry outside them is a gap
};

/// Writes the rows in an order that brings together those with neighbours at the same offsets, and
/// those with the most work first. Rows at the end that have no neighbour stay at the end.
void launch_order_rows(Context& context, const NeighborTable& table, int32_t* order);

/// Writes the two arrays of a PairList. `pairs` needs room for every entry of the table.
void launch_list_pairs(Context& context, const NeighborTable& table, Pair* pairs, int64_t* starts);

}  // namespace voxops::cuda
