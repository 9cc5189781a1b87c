#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <string_view>
#include <tuple>

namespace voxops::detail {

/// Differentiable pooling over a neighbour table. Returns the features and the counts. `reverse` is
/// asked for only if a gradient may be needed.
std::tuple<at::Tensor, at::Tensor> pool_windows(const at::Tensor& features,
                                                const at::Tensor& neighbors,
                                                c10::function_ref<at::Tensor()> reverse,
                                                std::string_view reduce);

}  // namespace voxops::detail
