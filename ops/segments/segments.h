#pragma once

// Reduction of rows by index. First group the rows, and then use the grouping as often as you like.
// The groupings made here have coords() without columns. Nothing here waits for the device.

#include <ATen/core/Tensor.h>

#include <string_view>

#include "voxops/ops/scatter/grouping.h"
#include "voxops/registry/export.h"

namespace voxops {

/// Sends row i to the group `index[i]` of `size` groups, and drops it if that is out of range.
/// `index` is int32 or int64 [N]. For the cells of a grid it is [N, D], `size` has the grid's D
/// sizes, and the groups are its cells in row-major order.
VOXOPS_API Grouping group_by_index(const at::Tensor& index, c10::SymIntArrayRef size);

/// Gives group s those of `rows` rows that lie from `offsets[s]` up to, not including,
/// `offsets[s + 1]`. The offsets are int32 or int64 [S + 1], and must not descend.
VOXOPS_API Grouping group_by_offsets(const at::Tensor& offsets, const c10::SymInt& rows);

struct Reduced {
  at::Tensor features;  ///< [S, C], with zeros for an empty group
  at::Tensor winners;   ///< if asked for, int32 [S, C]: the lowest row with each extreme, or -1
};

/// Reduces `features` [N, C] over each group by "sum", "mean", "min" or "max". Only the last two
/// have winners. Differentiable in the features.
VOXOPS_API Reduced reduce_by_index(const at::Tensor& features, const Grouping& groups,
                                   std::string_view reduce = "sum", bool with_winners = false);

/// [B, C, *grid]: the sums of `features` [N, C] in the `cells` of a canvas of `shape` (B, *grid).
/// Differentiable in the features.
VOXOPS_API at::Tensor bev_pool(const at::Tensor& features, const Grouping& cells,
                               c10::SymIntArrayRef shape);

/// int32 [N]: how many rows of its group come before each row, or -1 for a dropped row.
VOXOPS_API at::Tensor rank_in_group(const Grouping& groups);

}  // namespace voxops
