#pragma once

// Points are floating rows (sample, x1, ..., xD). A point's corners are the
// 2^D cells floor(x / t) * t + {0, t} at the tensor stride t, the first axis fastest. A corner's
// weight is the product of 1 - |x - corner| / t.

#include <ATen/core/Tensor.h>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

struct Interpolated {
  at::Tensor features;  ///< [M, C]
  at::Tensor corners;   ///< int32 [M, 2^D]: each corner's row, or -1
  at::Tensor weights;   ///< [M, 2^D]
};

/// The weighted sum of the corners that are present. Differentiable in the features and the
/// points. On a border between cells, a point has the gradient of the upper one.
VOXOPS_API Interpolated interpolate(CoordinateManager& manager, const CoordinateMapKey& key,
                                    const at::Tensor& features, const at::Tensor& points);

struct Splatted {
  at::Tensor features;
  CoordinateMapKey key;
};

/// The adjoint of interpolate(): each point adds its weighted features to its corners. The result
/// lies on a temporary map of tensor stride 1, which has every corner of every point.
VOXOPS_API Splatted splat(CoordinateManager& manager, const at::Tensor& points,
                          const at::Tensor& features);

}  // namespace voxops
