#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace voxops::detail {

inline constexpr const char* kConvolution = "convolution";

/// Checks `weight` [K, I, G * O], and returns the view [K, G, I, O] that kernels take.
at::Tensor grouped_weight(const char* op, const at::Tensor& weight, int64_t groups);

/// The sum of a matrix's rows, such as a bias's gradient. Unlike torch's, its bits do not depend on
/// the thread count.
at::Tensor sum_rows(const at::Tensor& rows);

inline std::optional<at::Tensor> contiguous(const std::optional<at::Tensor>& tensor) {
  return tensor ? std::optional(tensor->contiguous()) : std::nullopt;
}

}  // namespace voxops::detail
