#include "voxops/ops/convolution/convolution.h"
#include "bindings.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/convolution/convolve_tables.h"
#include "voxops/ops/convolution/parameters.h"
#include "without_gil.h"

namespace voxops::bindings {
namespace {

/// The key is returned only if it differs from the input's, which spares wrapping it again.
std::tuple<at::Tensor, std::optional<CoordinateMapKey>> convolve_either_way(
    CoordinateManager& manager, const CoordinateMapKey& key, const at::Tensor& features,
    const at::Tensor& weight, const KernelRegion& region, Axes stride, bool transposed,
    bool expand_coordinates, const std::optional<CoordinateMapKey>& target, int64_t groups,
    const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& residual, bool relu) {
  const ConvolutionOptions options{.region = region,
                                   .stride = std::move(stride),
                                   .groups = groups,
                                   .target = target,
                                   .expand_coordinates = expand_coordinates,
                                   .bias = bias,
                                   .residual = residual,
                                   .relu = relu};
  const Convolved result =
      (transposed ? convolve_transpose : convolve)(manager, key, features, weight, options);
  return {result.features, result.key == key ? std::nullopt : std::optional(result.key)};
}

using OptionalTensor = std::optional<at::Tensor>;
/// The members of a detail::FixedNorm, in their order.
using NormTuple = std::tuple<at::Tensor, at::Tensor, OptionalTensor, OptionalTensor, double>;

at::Tensor convolve_along(CoordinateManager& manager, const CoordinateMapKey& input,
                          const CoordinateMapKey& output, const KernelRegion& region,
                          bool transposed, bool is_shared, const at::Tensor& features,
                          const at::Tensor& weight, const OptionalTensor& bias,
                          const std::optional<NormTuple>& norm, const OptionalTensor& residual,
                          bool relu) {
  manager.check_features(detail::kConvolution, "features", input, features);
  detail::ConvolutionEpilogue epilogue{.bias = bias, .residual = residual, .relu = relu};
  if (norm) {
    const auto& [mean, variance, scale, shift, eps] = *norm;
    epilogue.norm = {mean, variance, scale, shift, eps};
  }
  return detail::convolve_along(manager, {input, output, region, transposed, is_shared}, features,
                                weight,
                                /*groups=*/1, epilogue);
}

}  // namespace

void bind_convolution(pybind11::module_& module) {
  module.attr("MAX_CHANNELS") = kMaxChannels;
  module.def("convolution_path", without_gil(&convolution_path));
  module.def("convolve_along", without_gil(&convolve_along));
  module.def("convolve", without_gil(&convolve_either_way));
}

}  // namespace voxops::bindings
