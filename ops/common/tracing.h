#pragma once

// What code above the operators needs, so that it runs on a tracer's tensors as well as on real
// ones.

#include <ATen/core/Tensor.h>

#include <string_view>

#include "voxops/registry/export.h"

namespace voxops::detail {

/// Whether the tensor has values. Those that torch.export and torch.compile trace with have none.
VOXOPS_API bool is_real(const at::Tensor& tensor);

/// Returns `values` if all of `holds` is true, and throws `message` otherwise. Waits for the
/// device. In a traced program the check runs wherever the result is used.
at::Tensor require(const at::Tensor& values, const at::Tensor& holds, std::string_view message);

/// Throws while torch.jit.trace or make_fx records real tensors. Both take sizes for constants, and
/// would silently give every later input the example's number of rows.
void refuse_recorded_sizes(const at::Tensor& input);

/// `values` as a tensor, made with one fill for each, so they should be few. Unlike a copy from the
/// host, fills can be traced and captured in a CUDA graph.
at::Tensor filled_with(at::IntArrayRef values, const at::TensorOptions& options);

}  // namespace voxops::detail
