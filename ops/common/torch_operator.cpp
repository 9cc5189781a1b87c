#include "voxops/ops/common/torch_operator.h"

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

std::string define(torch::Library& library, const char* schema) {
  library.set_python_module("voxops._fake");
  library.def(schema, {at::Tag::pt2_compliant_tag});
  const std::string_view text = schema;
  std::string name(text.substr(0, text.find('(')));
  for (const c10::DispatchKey key : c10::autocast_dispatch_keyset) {
    library.impl(
        name.c_str(),
        torch::dispatch(key, torch::CppFunction::makeFromBoxedFunction<without_autocast>()));
  }
  return name;
}

}  // namespace

void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel) {
  define_operator(library, schema, std::move(kernel),
                  torch::autograd::autogradNotImplementedFallback());
}

void define_operator(torch::Library& library, const char* schema, torch::CppFunction kernel,
                     torch::CppFunction autograd) {
  const std::string name = define(library, schema);
  library.impl(name.c_str(), c10::DispatchKey::CompositeExplicitAutograd, std::move(kernel));
  library.impl(name.c_str(), c10::DispatchKey::Autograd, std::move(autograd));
}

void define_composite(torch::Library& library, const char* schema, torch::CppFunction kernel) {
  const std::string name = define(library, schema);
  library.impl(name.c_str(), c10::DispatchKey::CompositeImplicitAutograd, std::move(kernel));
}

}  // namespace voxops
