#pragma once

// `features` is a floating [N, G * I] on the map `key` of `manager`. `weight` is [K, I, G * O]: a
// matrix for each offset of the region, whose columns are cut into G groups. If K is 1, it may also
// be [I, G * O]. Results are differentiable in every floating tensor, and autocast applies.

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "voxops/ops/coordinates/manager.h"
#include "voxops/registry/export.h"

namespace voxops {

struct ConvolutionOptions {
  KernelRegion region;
  Axes stride{1};
  int64_t groups = 1;
  std::optional<CoordinateMapKey> target{};  ///< the output rows, in place of the derived ones
  bool expand_coordinates = false;           ///< without a target: every row that an input reaches
  std::optional<at::Tensor> bias{};          ///< [G * O] or [1, G * O]
  std::optional<at::Tensor> residual{};      ///< [output rows, G * O], added after the bias
  bool relu = false;                         ///< applied last
};

struct Convolved {
  at::Tensor features;
  CoordinateMapKey key;
};

/// Row u is the sum of features[u + offset k] times weight[k] over the inputs present. The rows are
/// those of CoordinateManager::stride().
VOXOPS_API Convolved convolve(CoordinateManager& manager, const CoordinateMapKey& key,
                              const at::Tensor& features, const at::Tensor& weight,
                              const ConvolutionOptions& options);

/// Row c + offset k receives features[c] times weight[k]. The rows are those of
/// CoordinateManager::unstride().
VOXOPS_API Convolved convolve_transpose(CoordinateManager& manager, const CoordinateMapKey& key,
                                        const at::Tensor& features, const at::Tensor& weight,
                                        const ConvolutionOptions& options);

/// The name of the code that a convolution with this weight would now run.
VOXOPS_API std::string convolution_path(const at::Tensor& weight, int64_t groups = 1);

}  // namespace voxops
