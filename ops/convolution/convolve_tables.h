#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/coordinates/manager.h"

namespace voxops::detail {

/// What a convolution gathers through. Only a gradient needs more than `forward`.
struct ConvolutionTables {
  CoordinateManager::Planned forward;
  std::optional<CoordinateManager::Planned> reverse{};  ///< for the features' gradient
  bool mirrored = false;
  std::vector<at::Tensor> pairs{};  ///< for the weight's gradient
};

/// What follows the product, in this order.
struct ConvolutionEpilogue {
  std::optional<at::Tensor> bias{};
  std::optional<at::Tensor> residual{};
  bool relu = false;
};

/// convolution_forward_impl for `weight` [K, I, G * O], with autocast and gradients.
at::Tensor convolve_tables(const at::Tensor& features, const at::Tensor& weight, int64_t groups,
                           const ConvolutionEpilogue& epilogue, const ConvolutionTables& tables);

}  // namespace voxops::detail
