#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// Coordinates are int32 rows (sample, x1, ..., xD), and all of int32 is valid. A neighbour table is
// int32 [M, K]: for each of M rows and K offsets, a row of another matrix, or -1 for a gap.

#include <ATen/core/Tensor.h>

#include <tuple>
#include <vector>

#include "voxops/registry/device_table.h"

namespace voxops {

/// Makes a plan from a table whose entries number `sources` rows. Only the same backend reads it.
using TablePlanner = DeviceTable<std::vector<at::Tensor>(const at::Tensor& table, int64_t sources)>;

/// unique_rows_impl, which also returns a copy of the distinct rows, first.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& coords)>
    distinct_coordinates_impl;

/// Whatever speeds up neighbor_search_impl in the distinct rows `coords`, such as a hash table.
/// Only the same backend reads it. The default is no plan. Does not wait.
VOXOPS_API extern DeviceTable<std::vector<at::Tensor>(const at::Tensor& coords)> search_plan_impl;

/// Required. The neighbour table of `queries` [M, 1 + D]: the row of `coords` that equals query m
/// moved by row k of `offsets` (K rows of D values). A sum that leaves int32 is a gap. Does not
/// wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& coords, at::TensorList plan,
                                         const at::Tensor& queries, at::ArrayRef<int32_t> offsets)>
    neighbor_search_impl;

/// The table [rows, K] that holds m at (neighbors[m, k], k), and gaps elsewhere. No row stands
/// twice in a column of `neighbors`, and one out of range is a gap. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& neighbors, int64_t rows)>
    reverse_neighbors_impl;

/// Floors each axis to a multiple of its `stride` (D values; 0 sends the axis to 0). Returns the
/// distinct results in order of first occurrence, and each row's place among them (int64 [N]).
/// Calls fail_coordinate_overflow() if one leaves int32. Waits for the device to learn their
/// number.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(const at::Tensor& coords,
                                                                 at::IntArrayRef stride)>
    coarsen_impl;

/// The distinct sums of a row of `coords` and a row of `offsets` (K > 0 rows of D values), in order
/// of first occurrence by row and then by offset. N times K is at most kMaxRows.
///
/// A sum counts only if each axis is a multiple of its `grid` (D positive int32 values). If
/// `extent` holds 1 + D values, which are at most 2^31, each column must also lie in [0, extent).
/// If it is empty, a sum that counts and leaves int32 calls fail_coordinate_overflow().
///
/// With `with_table`, the second result is [M, K]: the row of `coords` that offset k moves to row
/// m, or -1. `coords` is then distinct, and M is passed to check_table_size() before the table is
/// allocated. Without it, that result is undefined. Waits for the device once, to learn M.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& coords, at::ArrayRef<int32_t> offsets, at::IntArrayRef grid,
    at::IntArrayRef extent, bool with_table)>
    expand_impl;

/// Throws if a neighbour table of this size would have more than kMaxTableEntries.
VOXOPS_API void check_table_size(int64_t rows, int64_t volume);

/// Throws the error that every backend gives for a coordinate outside int32.
[[noreturn]] VOXOPS_API void fail_coordinate_overflow();

}  // namespace voxops
