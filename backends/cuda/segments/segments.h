#pragma once

#include "support/context.h"
#include "voxops/ops/segments/segment_views.h"

namespace voxops::cuda {

/// Writes each cell's row-major place in its batch of grids, or -1 if it lies outside.
void launch_number_cells(const Context& context, const CellsView& cells, int32_t* numbers);

/// Writes the three tables of a grouping whose groups are runs of consecutive rows.
void launch_fill_run_tables(const Context& context, const RunTables& tables);

/// Writes how many rows of its group come before each row, or -1 for a dropped row.
void launch_rank_in_group(const Context& context, const GroupingView& groups, int32_t* ranks);

/// Sums each group's *uses*, which are the grouping's points. Use u is row u / uses_per_row of
/// `rows`, times its weight.
struct SumUsesArguments {
  const void* rows;  ///< [uses / uses_per_row, channels]
  FloatType type;
  int64_t channels;
  const void* weights;  ///< in the type that `rows` accumulate in, or null for ones
  int uses_per_row;
  GroupingView groups;
  int plane;     ///< 1 gives channels last
  void* output;  ///< [groups / plane, channels, plane]
};

void launch_sum_uses(Context& context, const SumUsesArguments& arguments);

}  // namespace voxops::cuda
