#include "voxops/ops/common/tracing.h"

#include <ATen/TracerMode.h>
#include <ATen/ops/full.h>
#include <ATen/ops/stack.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/registry/device_check.h"

namespace voxops {
namespace {

using at::Tensor;

void check_all(const Tensor& holds, std::string_view message) {
  Argument("require", "holds", holds).dtype(at::kBool);
  TORCH_CHECK(holds.all().item<bool>(), message);
}

/// An operator may not return its input, hence the copy.
Tensor require_kernel(const Tensor& values, const Tensor& holds, std::string_view message) {
  detail::check_dense("require", "values", values);
  check_all(holds, message);
  return values.clone(at::MemoryFormat::Contiguous);
}
using Require = detail::Operator<"_require", require_kernel>;

}  // namespace

bool detail::is_real(const Tensor& tensor) {
  return registry::has_memory(tensor);
}

Tensor detail::require(const Tensor& values, const Tensor& holds, std::string_view message) {
  if (!is_real(holds)) {
    return Require::call(values, holds, message);
  }
  check_all(holds, message);
  return values;
}

void detail::refuse_recorded_sizes(const Tensor& input) {
  const bool is_recorded =
      at::tracer::impl::is_dispatch_enabled() ||
      c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::PreDispatch) ||
      c10::impl::TorchDispatchModeTLS::get_mode(c10::impl::TorchDispatchModeKey::PROXY);
  TORCH_CHECK(!is_recorded || !is_real(input),
              "torch.jit.trace, make_fx on real tensors and ONNX export would fix the example's "
              "coordinates in the program. Use voxops.export, and AOTInductor to run it without "
              "Python.");
}

Tensor detail::filled_with(at::IntArrayRef values, const at::TensorOptions& options) {
  std::vector<Tensor> scalars;
  for (const int64_t value : values) {
    scalars.push_back(at::full({}, value, options));
  }
  return at::stack(scalars);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._runtime.tracing");
  Require::define(library, {"(Tensor values, Tensor holds, str message) -> Tensor"});
}

}  // namespace voxops
