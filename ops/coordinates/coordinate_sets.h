#pragma once

// Sets of coordinates made from others. These are pure; CoordinateManager names and caches them.

#include <ATen/core/Tensor.h>

#include <vector>

namespace voxops::detail {

struct Merged {
  at::Tensor coords;   ///< distinct
  at::Tensor inverse;  ///< int64: where each input row went
};

/// The distinct rows, in order of first occurrence and then stably sorted by sample.
Merged unite(at::TensorList sets);

/// One row (sample, 0, ..., 0) per sample, ascending.
Merged origins(const at::Tensor& coords);

/// Every row plus every offset, in that order and without repeats. If `grid` is not empty, only
/// the results that are multiples of it.
at::Tensor dilate(const at::Tensor& coords, const std::vector<int32_t>& offsets,
                  at::IntArrayRef grid);

/// Checks an int32 or int64 [N, 1 + dimension] matrix, and returns it as contiguous int32.
at::Tensor checked_coordinates(const at::Tensor& coords, int64_t dimension);

}  // namespace voxops::detail
