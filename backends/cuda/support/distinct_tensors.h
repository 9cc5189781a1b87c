#pragma once

// The tensors on either side of launch_distinct_rows(), for the .cpp files.

#include "support/distinct_rows.h"
#include "support/tensors.h"

namespace voxops::cuda {

/// A contiguous matrix of int32 or int64.
inline WordMatrix words_of(const at::Tensor& matrix, const int32_t* count = nullptr) {
  return {.data = matrix.const_data_ptr(),
          .rows = {.capacity = rows_of(matrix), .count = count},
          .words = matrix.size(1) * matrix.element_size() / int64_t{sizeof(uint32_t)}};
}

/// The results of a search. `index` and `rows` stay undefined until the search calls an allocator,
/// which refers to this object.
struct DistinctTensors {
  at::Tensor inverse;
  at::Tensor index{};
  at::Tensor rows{};

  explicit DistinctTensors(const at::Tensor& input)
      : inverse(allocate({input.size(0)}, at::kLong)) {}

  /// For a caller that wants only `index` and `inverse`.
  AllocateDistinct allocator() {
    return [this](int count) { return allocate_index(count); };
  }

  /// For a caller that also wants the distinct rows, which have `columns` values of `dtype`.
  AllocateDistinct allocator_with_rows(int64_t columns, at::ScalarType dtype) {
    return [=, this](int count) {
      DistinctOutputs outputs = allocate_index(count);
      rows = allocate({count, columns}, dtype);
      outputs.rows = rows.mutable_data_ptr();
      return outputs;
    };
  }

 private:
  DistinctOutputs allocate_index(int count) {
    index = allocate({count}, at::kLong);
    return {.index = index.mutable_data_ptr<int64_t>(),
            .inverse = inverse.mutable_data_ptr<int64_t>(),
            .rows = nullptr};
  }
};

}  // namespace voxops::cuda
