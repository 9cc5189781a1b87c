#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment. `first`
// and `second` are both float32 or both float64, and both hold rectangles (x, y, dx, dy, yaw) or
// both boxes (x, y, z, dx, dy, dz, yaw). Results have their dtype, and repeat the formulas of
// overlap_formula.h and gradient_formula.h step by step, with none fused.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/ops/boxes/overlap_formula.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// [N, M]: the overlap of each of the N rows of `first` with each of the M rows of `second`. A
/// kernel does not wait for the device. The default does.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& first, const at::Tensor& second,
                                         OverlapMode mode)>
    pairwise_overlap_impl;

/// [N]: the overlap of each row of `first` with the same row of `second`. Does not wait.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& first, const at::Tensor& second,
                                         OverlapMode mode)>
    aligned_overlap_impl;

/// The gradients of `first` and `second`, from `grad` [N] of their dtype. Does not wait.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& first, const at::Tensor& second, OverlapMode mode)>
    aligned_overlap_backward_impl;

}  // namespace voxops
