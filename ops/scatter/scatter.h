#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string_view>

#include "voxops/ops/scatter/grouping.h"
#include "voxops/registry/export.h"

namespace voxops {

struct Scattered {
  at::Tensor features;  ///< [M, C]
  at::Tensor coords;    ///< [M, D], ascending lexicographically
  Grouping grouping;
};

/// Reduces `features` [N, C] over the points of each voxel by "sum", "mean" or "max". Rows of
/// `coords` with a negative entry are dropped. Differentiable in the features.
VOXOPS_API Scattered dynamic_scatter(const at::Tensor& features, const at::Tensor& coords,
                                     std::string_view reduce = "mean");

/// The same over an earlier grouping, without sorting or waiting for the device.
VOXOPS_API at::Tensor dynamic_scatter(const at::Tensor& features, const Grouping& grouping,
                                      std::string_view reduce = "mean");

namespace detail {

/// Gives each point its voxel's row of `features`, or zeros: the adjoint of a sum. Differentiable.
at::Tensor spread(const at::Tensor& features, const Grouping& grouping);

/// The gradient of a reduction for its points, from `grad` [M, C]. Only "max" reads `winners`.
/// Differentiable.
at::Tensor reduction_gradient(const at::Tensor& grad, const at::Tensor& point_to_voxel,
                              const at::Tensor& offsets, const std::optional<at::Tensor>& winners,
                              std::string_view reduce);

}  // namespace detail
}  // namespace voxops
