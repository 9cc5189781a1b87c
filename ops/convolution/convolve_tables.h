#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/coordinates/manager.h"

namespace voxops::detail {

/// The handles (see plan.h) of convolution_plan_impl and convolution_pairs_impl.
at::Tensor convolution_plan(const at::Tensor& table, const c10::SymInt& sources);
at::Tensor convolution_pairs(const at::Tensor& table, const c10::SymInt& sources);

/// What a convolution gathers through. All but `neighbors` only save time: whatever is absent is
/// computed where it is needed.
struct ConvolutionTables {
  at::Tensor neighbors;
  std::optional<at::Tensor> plan{};
  /// Whether the table, with its columns in reverse order, is its own reverse.
  bool mirrored = false;
  std::optional<at::Tensor> reverse{};  ///< for the features' gradient, unless mirrored
  std::optional<at::Tensor> reverse_plan{};
  std::optional<at::Tensor> pairs{};  ///< for the weight's gradient
};

/// Batch norm by statistics that the call does not change. Each has a value for each channel.
struct FixedNorm {
  at::Tensor mean;
  at::Tensor variance;
  std::optional<at::Tensor> scale;
  std::optional<at::Tensor> shift;
  double eps;
};

/// What follows the product, in this order.
struct ConvolutionEpilogue {
  std::optional<at::Tensor> bias{};
  std::optional<FixedNorm> norm{};
  std::optional<at::Tensor> residual{};
  bool relu = false;
};

/// convolution_forward_impl for `weight` [K, I, G * O], with autocast and gradients.
at::Tensor convolve_tables(const at::Tensor& features, const at::Tensor& weight, int64_t groups,
                           const ConvolutionEpilogue& epilogue, const ConvolutionTables& tables);

/// A kernel between two maps of a manager.
struct ConvolutionRoute {
  const CoordinateMapKey& input;
  const CoordinateMapKey& output;
  const KernelRegion& region;
  bool transposed;
  /// Whether other layers may take it too. If none does, nothing is gained by caching the tables
  /// for gradients, and the backward pass holds them only while it needs them.
  bool is_shared = true;
};

/// convolve_tables() through the manager's tables for this route, with those that gradients need.
VOXOPS_API at::Tensor convolve_along(CoordinateManager& manager, const ConvolutionRoute& route,
                                     const at::Tensor& features, const at::Tensor& weight,
                                     int64_t groups, const ConvolutionEpilogue& epilogue);

}  // namespace voxops::detail
