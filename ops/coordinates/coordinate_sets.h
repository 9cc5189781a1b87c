#pragma once

// Sets of coordinates made from others. Each is a pure operator, which tracers see.
// CoordinateManager names and caches the results.

#include <ATen/core/Tensor.h>

#include <tuple>
#include <vector>

namespace voxops::detail {

struct Merged {
  at::Tensor coords;   ///< distinct
  at::Tensor inverse;  ///< int64: where each input row went
};

/// distinct_coordinates_impl: the distinct rows, their index and the inverse.
std::tuple<at::Tensor, at::Tensor, at::Tensor> distinct(const at::Tensor& coords);

/// coarsen_impl: the rows floored to `stride`.
Merged coarsen(const at::Tensor& coords, at::IntArrayRef stride);

/// The distinct rows, in order of first occurrence and then stably sorted by sample.
Merged unite(at::TensorList sets);

/// One row (sample, 0, ..., 0) per sample, ascending.
Merged origins(const at::Tensor& coords);

/// expand_impl: every row plus every offset, and the table, which has no rows unless it is wanted.
std::tuple<at::Tensor, at::Tensor> dilate(const at::Tensor& coords,
                                          const std::vector<int32_t>& offsets, at::IntArrayRef grid,
                                          at::IntArrayRef extent, bool with_table);

/// Checks an int32 or int64 [N, 1 + dimension] matrix, and returns it as int32.
at::Tensor checked_coordinates(const at::Tensor& coords, int64_t dimension);

}  // namespace voxops::detail
