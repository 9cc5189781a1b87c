#pragma once

#include <ATen/core/Tensor.h>

#include "voxops/registry/export.h"

namespace voxops {

/// A floating tensor in the dtype that it accumulates in: itself, unless it has half precision.
inline at::Tensor widened(const at::Tensor& tensor) {
  return at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

/// Calls `body` with a value of the tensor's type, which is float or double.
template <class Body>
void with_real_of(const at::Tensor& tensor, const Body& body) {
  if (tensor.scalar_type() == at::kDouble) {
    body(double{});
  } else {
    body(float{});
  }
}

namespace detail {

/// Whether the device can compute in float64. Apple's GPUs and some of Intel's cannot.
VOXOPS_API bool has_float64(c10::Device device);

}  // namespace detail
}  // namespace voxops
