#pragma once

#include <ATen/core/Tensor.h>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

/// Brings each channel of each sample to mean 0 and biased variance 1. Differentiable.
VOXOPS_API at::Tensor instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                                    const at::Tensor& features, double eps);

}  // namespace voxops
