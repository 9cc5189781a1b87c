#include "voxops/ops/common/torch_operator.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <string>
#include <string_view>
#include <utility>

namespace voxops {
namespace {

/// Positions must never be cast down, and reductions accumulate in float32 by themselves. Switching
/// autocast off also protects the ATen calls inside default and vendor kernels.
void without_autocast(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  op.callBoxed(stack);
}

void in_lower_precision(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
  const std::vector<c10::Argument>& parameters = op.schema().arguments();
  const auto arguments = stack->end() - std::ssize(parameters);
  const c10::DeviceType device = arguments[0].toTensor().device().type();
  for (int64_t i = 0; i < std::ssize(parameters); ++i) {
    if (arguments[i].isTensor() && parameters[i].name() != "mask") {
      arguments[i] = at::autocast::cached_cast(at::autocast::get_autocast_dtype(device),
                                               arguments[i].toTensor(), device);
    }
  }
  op.callBoxed(stack);
}

std::string define(torch::Library& library, const char* schema, Autocast autocast) {
  library.set_python_module("voxops._fake");
  library.def(schema, {at::Tag::pt2_compliant_tag});
  const std::string_view text = schema;
  std::string name(text.substr(0, text.find('(')));
  for (const c10::DispatchKey key : c10::autocast_dispatch_keyset) {
    using Function = torch::CppFunction;
    library.impl(name.c_str(), key,
                 autocast == Autocast::lower ? Function::makeFromBoxedFunction<in_lower_precision>()
                                             : Function::makeFromBoxedFunction<without_autocast>());
  }
  return name;
}

}  // namespace

void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel) {
  define_operator(library, schema, std::move(kernel),
                  torch::autograd::autogradNotImplementedFallback());
}

void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel,
                     torch::CppFunction autograd, Autocast autocast) {
  const std::string name = define(library, schema, autocast);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, std::move(kernel));
  library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(autograd));
}

void define_composite(torch::Library& library, const char* schema, torch::CppFunction kernel) {
  const std::string name = define(library, schema, Autocast::as_given);
  library.impl(name.c_str(), c10::DispatchKey::CompositeImplicitAutograd, std::move(kernel));
}

}  // namespace voxops
