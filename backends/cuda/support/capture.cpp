#include <c10/cuda/CUDAGraphsC10Utils.h>

#include "voxops/ops/common/capture_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

bool is_capturing(const at::Tensor& /*on_device*/) {
  return c10::cuda::currentStreamCaptureStatusMayInitCtx() != c10::cuda::CaptureStatus::None;
}

}  // namespace

REGISTER_DEVICE_IMPL(is_capturing_impl, CUDA, is_capturing);

}  // namespace voxops::cuda
