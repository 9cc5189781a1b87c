#include "voxops/ops/common/capture_impl.h"

namespace voxops {
namespace {

bool never_captures(const at::Tensor& /*on_device*/) {
  return false;
}

}  // namespace

VOXOPS_DEFINE_IMPL(is_capturing_impl, never_captures);

bool detail::is_capturing(const at::Tensor& on_device) {
  return is_capturing_impl.has_kernel(on_device.device().type()) &&
         registry::has_memory(on_device) && is_capturing_impl(on_device);
}

}  // namespace voxops
