#pragma once

// Typed handles and kernels for torch's dispatcher. operator.h builds our operators from them.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <type_traits>

#include "voxops/ops/common/derivative.h"

namespace voxops {

/// The dispatcher's handle of an operator whose kernel has the type of `kKernel`.
template <auto kKernel>
const auto& torch_operator(const char* name) {
  using Signature = std::remove_pointer_t<decltype(kKernel)>;
  static const auto handle =
      c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
  return handle;
}

template <auto kKernel>
torch::CppFunction kernel() {
  return torch::CppFunction(TORCH_FN(kKernel));
}

}  // namespace voxops
