#pragma once

#include <span>

#include "support/distinct_rows.h"
#include "voxops/ops/coordinates/column_steps.h"

namespace voxops::cuda {

/// Finds the distinct rows of `coords` [rows, steps.columns], floored to multiples of `steps`.
/// Returns false, without calling `allocate`, if a floored value leaves int32.
bool launch_coarsen(Context& context, const int32_t* coords, LiveRows rows,
                    const ColumnSteps& steps, const AllocateDistinct& allocate);

/// Coordinates with the slots of their CoordinateTable.
struct HashedRows {
  const int32_t* coords;
  LiveRows rows;
  int columns;
  uint32_t* slots;
  int64_t slot_count;
};

/// Fills the slots. The rows must be distinct.
void launch_build_table(Context& context, const HashedRows& table);

/// The queries of neighbor_search_impl, its offsets and its result.
struct NeighborSearch {
  const int32_t* queries;  ///< [query_rows.capacity, 1 + D]
  LiveRows query_rows;
  std::span<const int32_t> offsets;  ///< [volume, D], on the host
  int32_t* neighbors;                ///< [query_rows.capacity, volume]
};

/// Writes the row of `table` that each query meets at each offset, or -1. Queries that are not live
/// get only gaps.
void launch_neighbor_search(Context& context, const HashedRows& table,
                            const NeighborSearch& search);

/// The table and the result of reverse_neighbors_impl.
struct ReverseArguments {
  const int32_t* neighbors;  ///< [entries / volume, volume]
  int64_t entries;
  int64_t volume;
  int32_t* reverse;  ///< [reverse_rows, volume]
  int64_t reverse_rows;
};

/// No row may stand twice in a column of `neighbors`, or two threads would race for its entry.
void launch_reverse_neighbors(Context& context, const ReverseArguments& arguments);

}  // namespace voxops::cuda
