#pragma once

// For the .cpp files, which translate between tensors and the launchers' plain arguments.

#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include "support/context.h"

namespace voxops::cuda {

/// An uninitialised tensor on the current device. at::empty() would take twice as long, since it
/// goes through the dispatcher, and some outputs are allocated while the GPU waits for its next
/// kernel.
inline at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype,
                           std::optional<at::MemoryFormat> format = {}) {
  return at::detail::empty_generic(shape, c10::cuda::CUDACachingAllocator::get(),
                                   c10::DispatchKeySet(c10::DispatchKey::CUDA), dtype, format);
}

inline int rows_of(const at::Tensor& tensor) {
  return static_cast<int>(tensor.size(0));
}

inline FloatType float_type_of(const at::Tensor& tensor) {
  switch (tensor.scalar_type()) {
    case at::kHalf:
      return FloatType::float16;
    case at::kBFloat16:
      return FloatType::bfloat16;
    case at::kFloat:
      return FloatType::float32;
    default:
      TORCH_INTERNAL_ASSERT(tensor.scalar_type() == at::kDouble);
      return FloatType::float64;
  }
}

}  // namespace voxops::cuda
