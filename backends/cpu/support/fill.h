#pragma once

// Call these inside a Threaded kernel, so that all threads share the work.

#include <ATen/core/Tensor.h>

namespace voxops::cpu {

/// Clears a tensor whose elements have no holes between them.
void fill_with_zeros(const at::Tensor& tensor);

/// An int32 matrix of -1, which stands for both a gap and an empty slot.
at::Tensor all_bits_set(int64_t rows, int64_t columns);

}  // namespace voxops::cpu
