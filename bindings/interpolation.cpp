#include "voxops/ops/interpolation/interpolation.h"
#include "bindings.h"
#include "without_gil.h"

namespace voxops::bindings {

void bind_interpolation(pybind11::module_& module) {
  using at::Tensor;
  module.def("interpolate", without_gil([](CoordinateManager& manager, const CoordinateMapKey& key,
                                           const Tensor& features, const Tensor& points) {
               auto [output, corners, weights] = interpolate(manager, key, features, points);
               return std::tuple(output, corners, weights);
             }));
  module.def("splat", without_gil([](CoordinateManager& manager, const Tensor& points,
                                     const Tensor& features) {
               auto [output, key] = splat(manager, points, features);
               return std::tuple(output, key);
             }));
}

}  // namespace voxops::bindings
