#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

namespace voxops::detail {

inline constexpr const char* kConvolution = "convolution";

/// Checks `weight` [K, I, G * O], and returns the view [K, G, I, O] that kernels take.
at::Tensor grouped_weight(const char* op, const at::Tensor& weight, int64_t groups);

/// Checks that `rows` have so many channels, and the dtype and the device of `weight`.
void check_convolved_rows(const char* name, const at::Tensor& rows, int64_t channels,
                          const at::Tensor& weight);

/// Checks that a neighbour table has the offsets of `weight`.
void check_convolved_table(const char* name, const at::Tensor& table, const at::Tensor& weight);

/// Checks all that a forward pass reads, and returns the weight as kernels take it.
at::Tensor checked_matrices(const at::Tensor& features, const at::Tensor& weight, int64_t groups,
                            const std::optional<at::Tensor>& bias,
                            const std::optional<at::Tensor>& residual, const at::Tensor& neighbors);

/// The sum of a matrix's rows, such as a bias's gradient. Unlike torch's, its bits do not depend on
/// the thread count.
at::Tensor sum_rows(const at::Tensor& rows);

inline std::optional<at::Tensor> contiguous(const std::optional<at::Tensor>& tensor) {
  return tensor ? std::optional(tensor->contiguous()) : std::nullopt;
}

}  // namespace voxops::detail
