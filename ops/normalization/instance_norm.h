#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

/// Brings each channel of each sample to mean 0 and biased variance 1. Differentiable.
VOXOPS_API at::Tensor instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                                    const at::Tensor& features, double eps);

namespace detail {

/// instance_norm(), times `weight` and plus `bias`, each of which holds a value for each channel.
VOXOPS_API at::Tensor scaled_instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                                           const at::Tensor& features,
                                           const std::optional<at::Tensor>& weight,
                                           const std::optional<at::Tensor>& bias, double eps);

}  // namespace detail
}  // namespace voxops
