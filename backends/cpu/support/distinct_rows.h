#pragma once

// The distinct rows of a contiguous int32 or int64 matrix. Call these inside a Threaded kernel.

#include <ATen/core/Tensor.h>

#include <tuple>

namespace voxops::cpu {

/// The kernel of unique_rows_impl: each distinct row's first occurrence, and each row's number.
std::tuple<at::Tensor, at::Tensor> unique_rows(const at::Tensor& rows);

/// A copy of the rows at the int64 `index`, which must be in range.
at::Tensor select_rows(const at::Tensor& rows, const at::Tensor& index);

}  // namespace voxops::cpu
