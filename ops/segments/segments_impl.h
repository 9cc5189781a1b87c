#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment. None need
// wait for the device.
//
// `index`, `order` and `offsets` are the three tables of a grouping (see grouping_impl.h), and
// features are as in scatter_impl.h. Tables that disagree may give any result, but no access out of
// bounds.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Numbers the `cells` [B, R, D] (int32 or int64) of B grids that each have the D sizes of `shape`.
/// Returns int32 [B * R]: each cell's row-major place in [B, *shape], or -1 if it is outside its
/// grid. There are at most kMaxRows places.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& cells, at::IntArrayRef shape)>
    number_cells_impl;

/// The index, order and offsets of the grouping in which group s has the rows from bounds[s] up to
/// bounds[s + 1]. The int32 `bounds` [S + 1] are first clamped to [0, rows]. If they descend, the
/// tables may disagree.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& bounds, int64_t rows)>
    group_by_offsets_impl;

/// The minima [S, C] of `features` [N, C] in each group and, `with_winners`, the rows that won them
/// (int32 [S, C]); otherwise an undefined tensor. As for a maximum, NaN propagates, the lowest row
/// wins a tie, and an empty group gives 0 and -1.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& index, const at::Tensor& order,
    const at::Tensor& offsets, bool with_winners)>
    min_groups_impl;

/// The sums of `features` [N, C] in each of `samples` * `plane` groups, as [samples, C, plane].
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& index,
                                         const at::Tensor& order, const at::Tensor& offsets,
                                         int64_t samples, int64_t plane)>
    bev_pool_impl;

/// int32 [N]: how many rows of its group come before each row, or -1 for a dropped row.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& index, const at::Tensor& order,
                                         const at::Tensor& offsets)>
    rank_in_group_impl;

}  // namespace voxops
