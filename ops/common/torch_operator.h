#pragma once

// How an operator joins torch.ops.voxops, and how C++ calls it there.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <type_traits>

namespace voxops {

/// The dispatcher's handle of an operator whose kernel has the type of `kKernel`.
template <auto kKernel>
const auto& torch_operator(const char* name) {
  using Signature = std::remove_pointer_t<decltype(kKernel)>;
  static const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
  return handle;
}

/// Defines an operator with no derivative. The kernel is registered once, for all devices, so that
/// the device table alone picks the backend. Under autocast it runs in the dtypes it is given.
void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel);

/// The same, with a derivative.
void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel,
                     torch::CppFunction autograd);

/// Defines an operator that only calls others, and inherits their derivatives and fake rules.
void define_composite(torch::Library& library, const char* schema, torch::CppFunction kernel);

/// Whether autograd must see a call on this input. A forward-mode tangent counts, so that it raises
/// instead of being dropped.
inline bool needs_derivative(const at::Tensor& input) {
  return input.defined() && ((input.requires_grad() && c10::GradMode::is_enabled()) ||
                             input._fw_grad(/*level=*/0).defined());
}

template <auto kKernel>
torch::CppFunction kernel() {
  return torch::CppFunction(TORCH_FN(kKernel));
}

}  // namespace voxops
