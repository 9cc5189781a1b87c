#include "voxops/ops/convolution/convolution.h"

#include <algorithm>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/derivative.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/convolution/convolve_tables.h"
#include "voxops/ops/convolution/parameters.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::kConvolution;
using Key = CoordinateMapKey;

Tensor with_offset_axis(const Tensor& weight) {
  detail::check_dense(kConvolution, "weight", weight);
  return weight.dim() == 2 ? weight.unsqueeze(0) : weight;
}

/// The map that the output lies on. If that is an expansion, its table is cached along with it.
Key output_rows(CoordinateManager& manager, const Key& key, const ConvolutionOptions& options,
                bool transposed) {
  if (options.target) {
    return manager.resolve(*options.target);
  }
  const Axes stride = per_axis("stride", options.stride, manager.dimension());
  if (std::ranges::max(stride) == 1 &&
      (!options.expand_coordinates || options.region.is_point(manager.dimension()))) {
    return manager.resolve(key);
  }
  if (!options.expand_coordinates) {
    const std::optional<Key> usual =
        transposed ? manager.finer(key, stride) : manager.stride(key, stride);
    if (usual) {
      return *usual;
    }
  }
  return manager.expand_with(key, options.region,
                             {.stride = stride, .transposed = transposed, .with_table = true});
}

Convolved convolve_either_way(CoordinateManager& manager, const Key& key, const Tensor& features,
                              const Tensor& weight, const ConvolutionOptions& options,
                              bool transposed) {
  manager.check_features(kConvolution, "features", key, features);
  const Tensor matrices = with_offset_axis(weight);
  std::optional<Tensor> bias = options.bias;
  if (bias && bias->dim() == 2) {
    bias = bias->squeeze(0);
  }

  const Key output = output_rows(manager, key, options, transposed);
  const detail::ConvolutionEpilogue epilogue{
      .bias = bias, .residual = options.residual, .relu = options.relu};
  return {.features = detail::convolve_along(manager, {key, output, options.region, transposed},
                                             features, matrices, options.groups, epilogue),
          .key = output};
}

}  // namespace

Tensor detail::convolve_along(CoordinateManager& manager, const ConvolutionRoute& route,
                              const Tensor& features, const Tensor& weight, int64_t groups,
                              const ConvolutionEpilogue& epilogue) {
  const Key& fine = route.transposed ? route.output : route.input;
  const Key& coarse = route.transposed ? route.input : route.output;
  const auto planned = [&](bool reversed, CoordinateManager::PlanOperator planner) {
    return manager.planned_table(fine, coarse, route.region, reversed, planner);
  };
  auto [neighbors, plan] = planned(route.transposed, convolution_plan);
  ConvolutionTables tables{.neighbors = std::move(neighbors),
                           .plan = std::move(plan),
                           .mirrored = fine == coarse && route.region.is_own_mirror()};
  if (route.is_shared && !tables.mirrored && needs_derivative(features)) {
    auto [reverse, reverse_plan] = planned(!route.transposed, convolution_plan);
    tables.reverse = std::move(reverse);
    tables.reverse_plan = std::move(reverse_plan);
  }
  if (route.is_shared && needs_derivative(weight)) {
    tables.pairs = planned(route.transposed, convolution_pairs).plan;
  }
  return convolve_tables(features, weight, groups, epilogue, tables);
}

Convolved convolve(CoordinateManager& manager, const Key& key, const Tensor& features,
                   const Tensor& weight, const ConvolutionOptions& options) {
  return convolve_either_way(manager, key, features, weight, options, /*transposed=*/false);
}

Convolved convolve_transpose(CoordinateManager& manager, const Key& key, const Tensor& features,
                             const Tensor& weight, const ConvolutionOptions& options) {
  return convolve_either_way(manager, key, features, weight, options, /*transposed=*/true);
}

std::string convolution_path(const Tensor& weight, int64_t groups) {
  return convolution_path_impl(
      detail::grouped_weight(kConvolution, with_offset_axis(weight), groups));
}

}  // namespace voxops
