// A backend built against headers in which unique_rows_impl has another type.

#include "voxops/ops/pool/pool_impl.h"
#include "voxops/registry/registration.h"

namespace voxops {

VOXOPS_API extern DeviceTable<int(const at::Tensor& rows, int seed)> unique_rows_impl;

namespace {

int count_rows(const at::Tensor& /*rows*/, int seed) {
  return seed;
}

at::Tensor pass_through(const at::Tensor& grad, const at::Tensor& /*reverse*/,
                        const std::optional<at::Tensor>& /*counts*/,
                        const std::optional<at::Tensor>& /*winners*/) {
  return grad.alias();
}

}  // namespace

REGISTER_DEVICE_IMPL(pool_backward_impl, IPU, pass_through);
REGISTER_DEVICE_IMPL(unique_rows_impl, IPU, count_rows);

}  // namespace voxops
