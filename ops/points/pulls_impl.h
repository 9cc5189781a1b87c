#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// The first step in the gradient of nearest_neighbors_impl's distances, whose words this uses. The
/// *pull* of a pair is its share of the query's gradient: 2 * grad * (query - point). The point
/// gets the opposite.
///
/// `grad` and the int32 `rows` are [queries, k], and `grad` has the dtype of both clouds. Returns
/// the pulls [pairs, D], and each pair's point as int32 [pairs], counted through all samples. A
/// negative row is a gap: its pull is 0, whatever `grad` and the query hold, and its point is -1. A
/// row past the last may give any result, but no access is out of bounds. Does not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& points, const at::Tensor& queries,
    const at::Tensor& rows)>
    neighbor_pulls_impl;

}  // namespace voxops
