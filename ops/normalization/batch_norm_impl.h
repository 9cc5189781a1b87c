#pragma once

// Kernels receive checked, contiguous tensors with any alignment. `features` is [N, C], with N >= 2
// and C >= 1, in float16, bfloat16 or float32. The parameters are [C], and all have its dtype or
// all float32. The defaults are torch's own. None waits for the device.

#include <ATen/core/Tensor.h>

#include <optional>
#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// As torch's, returns the output and the float32 mean and inverse deviation of the batch. It
/// updates the running statistics, and adds 1 to the int64 scalar `batches`.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& weight, const at::Tensor& bias,
    const at::Tensor& running_mean, const at::Tensor& running_var, const at::Tensor& batches,
    double momentum, double eps)>
    batch_norm_forward_impl;

/// The gradients of the features, the weight and the bias, each in the dtype of its tensor. `grad`
/// is like `features`, and the statistics are those that batch_norm_forward_impl returned.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& features, const at::Tensor& weight,
    const at::Tensor& mean, const at::Tensor& inverse_deviation)>
    batch_norm_backward_impl;

/// batch_norm_forward_impl, plus `residual` [N, C], and then a clamp at 0 that keeps NaN. The steps
/// need not be rounded in between.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& weight, const at::Tensor& bias,
    const at::Tensor& running_mean, const at::Tensor& running_var, const at::Tensor& batches,
    double momentum, double eps, const std::optional<at::Tensor>& residual)>
    batch_norm_relu_impl;

/// The gradients of batch_norm_relu_impl for the features, the weight, the bias and the residual.
/// Without `with_residual`, the last is undefined, and a kernel may compute `output` again instead
/// of reading it.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& features, const at::Tensor& weight,
    const at::Tensor& bias, const at::Tensor& mean, const at::Tensor& inverse_deviation,
    const at::Tensor& output, bool with_residual)>
    batch_norm_relu_backward_impl;

/// Returns (features - running_mean) / sqrt(running_var + eps) * weight + bias, in the dtype of the
/// features. It leaves the running statistics unchanged.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& weight,
                                         const at::Tensor& bias, const at::Tensor& running_mean,
                                         const at::Tensor& running_var, double eps)>
    batch_norm_inference_impl;

}  // namespace voxops
