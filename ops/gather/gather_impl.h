#pragma once

// Kernels receive checked, contiguous tensors, which may be empty and have any alignment. None need
// wait for the device.
//
// Each of B samples has N *points* and M *results*, with C channels. A result is the sum of K
// *terms*, and `rows` (int32 or int64 [B, M, K]) names the point of each. An entry of `rows` is a
// *use* of that point. One outside [0, N) is a gap, which adds nothing whatever its weight. There
// are at most kMaxRows points, results and uses in all.
//
// Points and results are [B, N, C] and [B, M, C], or with `channels_first` [B, C, N] and [B, C, M].
// They are float16, bfloat16, float32 or float64. The first two accumulate in float32. `weights`
// [B, M, K] have the dtype of that accumulation; without them, K is 1 and every weight is 1.
// Results repeat bit for bit.

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/segments/segments_impl.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// The results, from the points' `features`.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& rows,
                                         const std::optional<at::Tensor>& weights,
                                         bool channels_first)>
    gather_impl;

/// The gradient of the `points` features in each sample, from that of the results. `sources`,
/// `order` and `offsets` group the B * M * K uses by the B * N points (see grouping_impl.h). Tables
/// that disagree may give any result, but no access out of bounds.
VOXOPS_API extern DeviceTable<at::Tensor(
    const at::Tensor& grad, const std::optional<at::Tensor>& weights, const at::Tensor& sources,
    const at::Tensor& order, const at::Tensor& offsets, int64_t points, bool channels_first)>
    gather_backward_impl;

/// The gradient of the weights, in their shape and dtype: for each use, the dot product of its
/// point's `features` and its result's `grad`, or 0 for a gap.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& grad, const at::Tensor& features,
                                         const at::Tensor& rows, bool channels_first)>
    gather_weight_gradient_impl;

}  // namespace voxops
