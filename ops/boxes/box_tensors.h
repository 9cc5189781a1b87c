#pragma once

// The formulas of `box_math` on tensors, for the defaults.

#include <ATen/TensorOperators.h>
#include <ATen/core/Tensor.h>

#include <tuple>

#include "voxops/ops/boxes/overlap_formula.h"

namespace voxops::box_math {

/// The most pairs that a default gives to a formula at once, which bounds its memory.
inline constexpr int64_t kPairsAtOnce = int64_t{1} << 18;

/// The boxes in a float32 or float64 [N, 5 or 7]. Each field is [N].
Box<at::Tensor> boxes_in(const at::Tensor& rows);

/// The elements `index` of each field.
template <class Shape>
Shape take(const Shape& shapes, const at::Tensor& index) {
  return map_fields(shapes, [&](const at::Tensor& field) { return field.index_select(0, index); });
}

/// bool [N, M]: whether the bounds of each of `first` meet those of each of `second`.
template <class Shape>
at::Tensor each_meets(const Shape& first, const Shape& second) {
  const auto as_column = [](const at::Tensor& field) { return field.unsqueeze(1); };
  return meet(map_fields(bounds_of(first), as_column), bounds_of(second));
}

/// aligned_overlap_backward_impl in differentiable ATen calls, for all rows at once.
std::tuple<at::Tensor, at::Tensor> gradients_of_rows(const at::Tensor& grad,
                                                     const at::Tensor& first,
                                                     const at::Tensor& second, OverlapMode mode);

}  // namespace voxops::box_math
