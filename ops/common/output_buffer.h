#pragma once

#include <ATen/core/Tensor.h>

namespace voxops {

/// Calls `fill` on a caller's buffer, or on a copy with the `dtype` and contiguous layout that
/// kernels expect, which is then written back.
template <class Fill>
void fill_buffer(const at::Tensor& buffer, at::ScalarType dtype, Fill fill) {
  at::Tensor plain = buffer.to(dtype).contiguous();
  fill(plain);
  if (!plain.is_same(buffer)) {
    buffer.copy_(plain);
  } else if (!buffer.is_inference()) {
    buffer.unsafeGetTensorImpl()->bump_version();
  }
}

}  // namespace voxops
