#pragma once

// The checks of a caller's batches of positions, and the form in which kernels take them.

#include <ATen/core/Tensor.h>

#include <optional>
#include <utility>

namespace voxops::detail {

/// One batch among the arguments of an operator, with the names that errors use.
struct BatchArgument {
  const char* name;
  const at::Tensor& rows;
  const char* offsets_name;
  const std::optional<at::Tensor>& offsets;
};

/// A contiguous batch, as batch.h describes it.
struct CheckedBatch {
  at::Tensor rows;
  std::optional<at::Tensor> offsets;
};

/// Checks that `rows` is a floating [N, C] or [B, N, C], with C from `least` to `most` and at most
/// kMaxRows rows in all. It also takes a tracer's tensors.
void check_batch_rows(const char* op, const char* name, const at::Tensor& rows, int64_t least,
                      int64_t most);

/// Checks that `other` has the device, the rank and the batch size of `points`. It also takes a
/// tracer's tensors.
void check_same_batch(const char* op, const at::Tensor& points, const char* other_name,
                      const at::Tensor& other);

/// The dtype that two tensors of positions are compared in: float32, unless one is float64.
at::ScalarType position_dtype(const at::Tensor& first, const at::Tensor& second);

/// Checks the offsets of a batch whose rows are checked, and converts the rows to `dtype`. A single
/// sample becomes a dense batch of one, so results need the caller's shape back.
CheckedBatch checked_batch(const char* op, const BatchArgument& given, at::ScalarType dtype);

/// The same for two batches of the same samples, which get their position_dtype().
std::pair<CheckedBatch, CheckedBatch> checked_batches(const char* op, const BatchArgument& first,
                                                      const BatchArgument& second);

}  // namespace voxops::detail
