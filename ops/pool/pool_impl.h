#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// Tables are int32 (see coordinates_impl.h), and an entry out of range is a gap. Features follow
// scatter_impl.h. Terms are added in the order of the offsets. Transposed pooling is the same pair
// of kernels with the two tables exchanged. Neither waits for the device.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/ops/common/reduction.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// Required. Reduces `features` [N, C] over each row of `neighbors` [M, K]. Returns the result
/// [M, C], the inputs present (int32 [M]) and, for MAX `with_winners`, the lowest offset that
/// attains each maximum (int32 [M, C]). An empty window gives 0, with the winner -1.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& neighbors, reduce_t reduce, bool with_winners)>
    pool_forward_impl;

/// Required. The gradient [N, C], gathered from `grad` [M, C] through `reverse` [N, K]. Only a mean
/// is given `counts`, and only a maximum `winners`.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& reverse,
                                         const std::optional<at::Tensor>& counts,
                                         const std::optional<at::Tensor>& winners)>
    pool_backward_impl;

}  // namespace voxops
