#pragma once

// `features` is a floating [N, C] on the map `key` of `manager`. Every result is differentiable in
// it.
//
// If the region's size equals the stride, a window is a whole cell of the coarser grid, whatever
// the dilation, and a maximum's tie goes to the lowest row. Otherwise it is the region's offsets,
// and a tie goes to the lowest offset. A mean divides by the inputs present. An empty window gives
// 0.

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>
#include <string_view>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

struct PoolOptions {
  KernelRegion region;
  Axes stride{1};
  std::string reduce = "sum";                ///< "sum", "mean" or, unless transposed, "max"
  std::optional<CoordinateMapKey> target{};  ///< the output rows, in place of the derived ones
  bool expand_coordinates = false;           ///< transposed only: generate the output rows
  bool with_counts = false;
};

struct Pooled {
  at::Tensor features;
  CoordinateMapKey key;
  at::Tensor counts;  ///< int32: the inputs behind each row. Defined if `with_counts`.
};

/// Reduces each window of the map. The rows are the target, or else those of
/// CoordinateManager::stride().
VOXOPS_API Pooled pool(CoordinateManager& manager, const CoordinateMapKey& key,
                       const at::Tensor& features, const PoolOptions& options);

/// Each fine row reduces the coarse rows whose windows hold it; the sum is the adjoint of sum
/// pooling. The rows are the target, or else those of CoordinateManager::unstride().
VOXOPS_API Pooled pool_transpose(CoordinateManager& manager, const CoordinateMapKey& key,
                                 const at::Tensor& features, const PoolOptions& options);

/// One row per sample, ascending, on the origin map.
VOXOPS_API Pooled global_pool(CoordinateManager& manager, const CoordinateMapKey& key,
                              const at::Tensor& features, std::string_view reduce);

}  // namespace voxops
