#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// Required. Numbers the distinct rows of `rows` ([N, D], int32 or int64) by first occurrence.
/// Returns int64 `index` [M], the first row of each, and int64 `inverse` [N], each row's number.
/// Waits for the device to learn M.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(const at::Tensor& rows)>
    unique_rows_impl;

/// unique_rows_impl of floor(points / voxel_size), for floating `points` [N, D] and D sizes.
/// The division is a true one, in float64 for float64 points and otherwise in float32.
/// Returns the distinct cells [M, D] in `coord_dtype` (int32 or int64), `index` and `inverse`.
/// Calls fail_point_out_of_range() if a cell is not finite or does not fit.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& points, at::ArrayRef<double> voxel_size, at::ScalarType coord_dtype)>
    quantize_points_impl;

/// Each voxel's label [M]: the one that all its points share, else `ignore_label`. All tensors are
/// int64; `index` and `inverse` are unique_rows_impl's. An entry out of range is a gap, and a voxel
/// whose first point is one gets `ignore_label`. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& labels, const at::Tensor& index,
                                         const at::Tensor& inverse, int64_t ignore_label)>
    voxel_labels_impl;

/// Throws the error that every backend gives for a cell that `coord_dtype` cannot hold.
[[noreturn]] VOXOPS_API void fail_point_out_of_range(at::ScalarType coord_dtype);

}  // namespace voxops
