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

/// What torch's BatchNorm1d gives for [N, C] `features`, in one kernel. It returns nothing for a
/// case that the kernels do not cover, bad arguments included: the caller then runs torch's.
VOXOPS_API std::optional<at::Tensor> try_batch_norm(const at::Tensor& features,
                                                    const BatchNormState& state, bool training,
                                                    double momentum, double eps);

}  // namespace voxops::detail
