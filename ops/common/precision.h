#pragma once

#include <ATen/core/Tensor.h>

namespace voxops {

/// A floating tensor in the dtype that it accumulates in: itself, unless it has half precision.
inline at::Tensor widened(const at::Tensor& tensor) {
  return at::isReducedFloatingType(tensor.scalar_type()) ? tensor.to(at::kFloat) : tensor;
}

}  // namespace voxops
