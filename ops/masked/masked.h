#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops {

/// conv2d(input, weight, bias, ...) where `mask` is above 0, and 0 elsewhere. `input` is
/// [B, C, H, W] and `mask` is [B, H', W'], of the output's size; one mask may serve all samples.
/// `stride`, `padding` and `dilation` hold one value or two. A channels-last input gives a
/// channels-last output. Differentiable in input, weight and bias, and autocast applies.
VOXOPS_API at::Tensor masked_conv2d(const at::Tensor& input, const at::Tensor& mask,
                                    const at::Tensor& weight,
                                    const std::optional<at::Tensor>& bias = {},
                                    at::IntArrayRef stride = 1, at::IntArrayRef padding = 0,
                                    at::IntArrayRef dilation = 1, int64_t groups = 1);

}  // namespace voxops
