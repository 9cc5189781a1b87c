#pragma once

#include <ATen/core/Tensor.h>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

/// Gives each row of the map `key` its sample's row of `summary`, which lies on the origin map
/// `origin`. Differentiable.
VOXOPS_API at::Tensor broadcast(CoordinateManager& manager, const CoordinateMapKey& key,
                                const CoordinateMapKey& origin, const at::Tensor& summary);

}  // namespace voxops
