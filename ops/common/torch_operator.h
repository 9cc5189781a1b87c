#pragma once

// How an operator joins torch.ops.voxops, and how C++ calls it there.

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <cstdint>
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

/// Defines an operator with no derivative. The kernel is registered once, for all devices, so that
/// the device table alone picks the backend. Under autocast it runs in the dtypes it is given.
void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel);

enum class Autocast : std::uint8_t {
  as_given,
  lower,  ///< as for torch's convolutions; an argument named `mask` is left alone
};

/// The same, with a derivative.
void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel,
                     torch::CppFunction autograd, Autocast autocast = Autocast::as_given);

/// Defines an operator that only calls others, and inherits their derivatives and fake rules.
void define_composite(torch::Library& library, const char* schema, torch::CppFunction kernel);

template <auto kKernel>
torch::CppFunction kernel() {
  return torch::CppFunction(TORCH_FN(kKernel));
}

}  // namespace voxops
