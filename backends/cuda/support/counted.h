#pragma once

// What the .cpp files need to give a kernel its counted form (see counted_impl.h).

#include "support/live_rows.h"
#include "support/tensors.h"

namespace voxops::cuda {

inline LiveRows all_rows_of(const at::Tensor& matrix) {
  return {.capacity = rows_of(matrix)};
}

inline LiveRows live_rows_of(const at::Tensor& matrix, const at::Tensor& count) {
  return {.capacity = rows_of(matrix), .count = count.const_data_ptr<int32_t>()};
}

/// Makes the context's call a counted one, and returns its tally.
inline at::Tensor start_tally(Context& context, int64_t capacity) {
  at::Tensor tally = allocate({2}, at::kInt);
  context.fix_capacity(static_cast<int>(capacity), tally.mutable_data_ptr<int32_t>());
  return tally;
}

}  // namespace voxops::cuda
