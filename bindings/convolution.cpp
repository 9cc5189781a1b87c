#include "voxops/ops/convolution/convolution.h"
#include "bindings.h"
#include "released.h"
#include "voxops/ops/common/limits.h"
#include "window.h"

namespace voxops::bindings {
namespace {

/// The key is returned only if it differs from the input's, which spares wrapping it again.
std::tuple<at::Tensor, std::optional<CoordinateMapKey>> convolve_either_way(
    CoordinateManager& manager, const CoordinateMapKey& key, const at::Tensor& features,
    const at::Tensor& weight, const WindowTuple& window,
    const std::optional<CoordinateMapKey>& target, int64_t groups,
    const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& residual, bool relu) {
  const auto& [region, stride, transposed, expand_coordinates] = window;
  const ConvolutionOptions options{.region = region,
                                   .stride = stride,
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

}  // namespace

void bind_convolution(pybind11::module_& module) {
  using namespace pybind11::literals;
  module.attr("MAX_CHANNELS") = kMaxChannels;
  module.def("convolution_path", released(&convolution_path));
  module.def("convolve", released(&convolve_either_way), "manager"_a, "key"_a, "features"_a,
             "weight"_a, pybind11::kw_only(), "window"_a, "target"_a, "groups"_a, "bias"_a,
             "residual"_a, "relu"_a);
}

}  // namespace voxops::bindings
