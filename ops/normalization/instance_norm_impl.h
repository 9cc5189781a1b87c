#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// `features` is a floating [N, C], whose rows are grouped into S samples (see grouping_impl.h). A
// row in no sample gets zeros. The vectors [C] and the statistics [S, C] are float32, or float64
// for such features. Sums are added in a fixed order. Neither kernel need wait for the device.

#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/registry/device_table.h"

namespace voxops {

/// Returns (feature - mean) * inverse_deviation * weight + bias, and each sample's mean and inverse
/// deviation. The latter is 1 / sqrt(biased variance + eps).
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& features, const at::Tensor& index, const at::Tensor& order,
    const at::Tensor& offsets, const at::Tensor& weight, const at::Tensor& bias, double eps)>
    instance_norm_impl;

/// The gradient of the features, and each sample's share [S, C] in those of the weight and the
/// bias.
VOXOPS_API extern DeviceTable<std::tuple<at::Tensor, at::Tensor, at::Tensor>(
    const at::Tensor& grad, const at::Tensor& features, const at::Tensor& index,
    const at::Tensor& order, const at::Tensor& offsets, const at::Tensor& weight,
    const at::Tensor& mean, const at::Tensor& inverse_deviation)>
    instance_norm_backward_impl;

}  // namespace voxops
