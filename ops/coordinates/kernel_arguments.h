#pragma once

// Checks the arguments of the map operators, and puts them in the form that kernels take.

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/kernel_region.h"

namespace voxops::detail {

/// Contiguous int32 coordinates [N, 1 + D].
inline at::Tensor int32_rows(const char* op, const char* name, const at::Tensor& coords) {
  Argument(op, name, coords).dims(2).columns(2, 1 + kMaxDimensions).dtype(at::kInt);
  return coords.contiguous();
}

/// A kernel's offsets, row after row.
inline std::vector<int32_t> int32_offsets(const char* op, at::IntArrayRef offsets,
                                          int64_t dimension) {
  const int64_t count = std::ssize(offsets);
  const auto fits = [](int64_t offset) { return offset >= -INT32_MAX && offset <= INT32_MAX; };
  TORCH_CHECK(count > 0 && count % dimension == 0 && count / dimension <= kMaxKernelVolume &&
                  std::ranges::all_of(offsets, fits),
              op, ": offsets must hold from 1 to ", kMaxKernelVolume, " rows of ", dimension,
              " int32 values");
  return {offsets.begin(), offsets.end()};
}

/// A contiguous neighbour table [M, K].
inline at::Tensor int32_table(const char* op, const char* name, const at::Tensor& table) {
  Argument(op, name, table).dims(2).columns(1, kMaxKernelVolume).dtype(at::kInt);
  return table.contiguous();
}

/// A number of rows, which is no longer symbolic when a kernel runs.
inline int64_t row_count(const char* op, const char* name, const c10::SymInt& rows) {
  const int64_t count = rows.expect_int();
  TORCH_CHECK(count >= 0 && count <= kMaxRows, op, ": ", name, " must be from 0 to ", kMaxRows,
              ", got ", count);
  return count;
}

}  // namespace voxops::detail
