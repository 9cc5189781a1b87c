#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/GradMode.h>

#include <optional>

namespace voxops {

/// Whether autograd must see a call on this input. A forward-mode tangent counts, so that it raises
/// instead of being dropped.
inline bool needs_derivative(const at::Tensor& input) {
  return input.defined() && ((input.requires_grad() && c10::GradMode::is_enabled()) ||
                             input._fw_grad(/*level=*/0).defined());
}

inline bool needs_derivative(const std::optional<at::Tensor>& input) {
  return input && needs_derivative(*input);
}

template <class... Inputs>
  requires(sizeof...(Inputs) > 1)
bool needs_derivative(const Inputs&... inputs) {
  return (needs_derivative(inputs) || ...);
}

}  // namespace voxops
