#pragma once

#include <ATen/core/Tensor.h>

#include "voxops/registry/device_table.h"

namespace voxops {

/// Whether the current stream of this tensor's device records its work into a graph, and so does
/// not run it yet. Nothing that is computed then may be cached. The default is false.
VOXOPS_API extern DeviceTable<bool(const at::Tensor& on_device)> is_capturing_impl;

namespace detail {

/// is_capturing_impl, which gives false instead of throwing for a tracer's tensor.
VOXOPS_API bool is_capturing(const at::Tensor& on_device);

}  // namespace detail
}  // namespace voxops
