#include "voxops/ops/common/operator.h"

#include <ATen/autocast_mode.h>
#include <torch/csrc/autograd/autograd_not_implemented_fallback.h>

#include <memory>

namespace voxops::detail {
namespace {

/// Casts some arguments down, and runs the operator with autocast off, which also protects the ATen
/// calls inside default and vendor kernels.
class AutocastKernel : public c10::OperatorKernel {
 public:
  explicit AutocastKernel(std::vector<int> lowered) : lowered_(std::move(lowered)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  torch::jit::Stack* stack) const {
    const c10::impl::ExcludeDispatchKeyGuard guard(c10::autocast_dispatch_keyset);
    const auto arguments = stack->end() - std::ssize(op.schema().arguments());
    for (const int place : lowered_) {
      if (arguments[place].isTensor() && arguments[place].toTensor().defined()) {
        const c10::DeviceType device = arguments[0].toTensor().device().type();
        arguments[place] = at::autocast::cached_cast(at::autocast::get_autocast_dtype(device),
                                                     arguments[place].toTensor(), device);
      }
    }
    op.callBoxed(stack);
  }

 private:
  std::vector<int> lowered_;  ///< places among the operator's arguments
};

}  // namespace

void define_schema(torch::Library& library, const char* name, const Definition& definition) {
  c10::FunctionSchema schema = torch::schema((std::string(name) + definition.signature).c_str());
  std::vector<int> lowered;
  for (const std::string_view argument : definition.lowered) {
    const std::optional<int> place = schema.argumentIndexWithName(argument);
    TORCH_CHECK(place.has_value(), name, " has no argument ", argument, " for autocast to lower");
    lowered.push_back(*place);
  }
  library.def(std::move(schema), {at::Tag::pt2_compliant_tag});
  for (const c10::DispatchKey key : c10::autocast_dispatch_keyset) {
    auto functor = std::make_unique<AutocastKernel>(lowered);
    library.impl(name, key, torch::CppFunction::makeFromBoxedFunctor(std::move(functor)));
  }
}

torch::CppFunction no_derivative() {
  return torch::autograd::autogradNotImplementedFallback();
}

}  // namespace voxops::detail
