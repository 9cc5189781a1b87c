#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/registry/export.h"

namespace voxops::detail {

struct BatchNormState {
  at::Tensor weight;
  at::Tensor bias;
  at::Tensor running_mean;
  at::Tensor running_var;
  at::Tensor batches;
};

/// What follows a batch norm, in this order. A residual needs the ReLU.
struct Activation {
  std::optional<at::Tensor> residual{};
  bool relu = false;
};

/// What torch's BatchNorm1d gives for [N, C] `features`, and then the activation, in as few kernels
/// as can be. It returns nothing for a case that the kernels do not cover, bad arguments included:
/// the caller then runs torch's.
VOXOPS_API std::optional<at::Tensor> try_batch_norm(const at::Tensor& features,
                                                    const BatchNormState& state, bool training,
                                                    double momentum, double eps,
                                                    const Activation& activation = {});

}  // namespace voxops::detail
