#pragma once

// Arithmetic on coordinates as ATen calls, for the defaults. It is done in int64, so that an
// overflow of int32 can be seen.

#include <ATen/core/Tensor.h>
#include <ATen/ops/tensor.h>

#include <cstdint>

namespace voxops::detail {

/// int64 [N, D]: the axes of `coords` [N, 1 + D], floored as ColumnSteps::floor() does it.
inline at::Tensor floored_axes(const at::Tensor& coords, at::IntArrayRef stride) {
  const at::Tensor steps = at::tensor(stride).to(coords.device());
  return coords.slice(1, 1).div(steps.clamp_min(1), "floor").mul(steps);
}

/// Whether any of the int64 `values` lies outside int32. Waits for the device.
inline bool leaves_int32(const at::Tensor& values) {
  return values.lt(INT32_MIN).logical_or(values.gt(INT32_MAX)).any().item<bool>();
}

}  // namespace voxops::detail
