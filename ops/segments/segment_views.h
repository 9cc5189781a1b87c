#pragma once

// The integer work of the segment operators, one item at a time. Free of torch, so that device code
// can share it.

#include <cstdint>

#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/sample_rows.h"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops {

/// A caller's int32 or int64 indices. The type is a flag, which costs less than a second kernel.
struct Indices {
  const void* data;
  bool is_int64;

  /// The index at `place` if it lies in [0, end), and -1 otherwise.
  constexpr int below(int end, int64_t place) const {
    const int64_t index = is_int64 ? static_cast<const int64_t*>(data)[place]
                                   : static_cast<const int32_t*>(data)[place];
    return index >= 0 && index < end ? static_cast<int>(index) : -1;
  }
};

/// The arguments of number_cells_impl.
struct CellsView {
  Indices cells;  ///< [samples, per_sample, columns]
  int samples;
  int per_sample;
  int columns;
  int shape[1 + kMaxDimensions];

  constexpr int rows() const { return samples * per_sample; }

  constexpr int number_of(int row) const {
    int number = samples == 1 ? 0 : row / per_sample;
    bool is_inside = true;
    for (int column = 0; column < columns; ++column) {
      const int place = cells.below(shape[column], int64_t{row} * columns + column);
      is_inside &= place >= 0;
      number = is_inside ? number * shape[column] + place : -1;
    }
    return number;
  }
};

/// The results of group_by_offsets_impl. The rows before the first group and after the last one are
/// dropped, so the order moves the former behind the groups.
struct RunTables {
  SampleRows groups;
  int32_t* index;
  int32_t* order;
  int32_t* offsets;

  /// The length of the longest table.
  constexpr int entries() const {
    return groups.rows > groups.samples ? groups.rows : groups.samples + 1;
  }

  /// Writes one entry of each table that is long enough to have it. `group` is the first one that
  /// ends after the row `entry`, as SampleRows::first_reaching() finds it.
  constexpr void fill(int entry, int group) const {
    const RowSpan kept =
        RowSpan{.begin = groups.start_of(0), .end = groups.start_of(groups.samples)}.within(
            {0, groups.rows});
    if (entry <= groups.samples) {
      offsets[entry] = kept.within({0, groups.start_of(entry)}).size();
    }
    if (entry < groups.rows) {
      index[entry] = group < groups.samples && groups.of(group).has(entry) ? group : -1;
      if (entry < kept.size()) {
        order[entry] = kept.begin + entry;
      } else {
        order[entry] = entry < kept.end ? entry - kept.size() : entry;
      }
    }
  }
};

/// Writes the rank of the row that stands at a sorted position.
constexpr void write_rank(const GroupingView& groups, int position, int32_t* ranks) {
  if (const int row = groups.order[position]; groups.is_point(row)) {
    const int group = groups.point_to_voxel[row];
    ranks[row] = group >= 0 && group < groups.voxels ? position - groups.start_of(group) : -1;
  }
}

}  // namespace voxops
