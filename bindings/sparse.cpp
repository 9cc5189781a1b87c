// The operators on a manager's maps. A schema cannot hold a manager.

#include "bindings.h"
#include "released.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/normalization/batch_norm.h"
#include "voxops/ops/voxops.h"

namespace voxops::bindings {

void bind_sparse(pybind11::module_& module) {
  using at::Tensor;
  using Key = CoordinateMapKey;
  using Manager = CoordinateManager;
  pybind11::reinterpret_borrow<pybind11::class_<Manager>>(module.attr("Manager"))
      .def("pool", released([](Manager& self, const Key& key, const Tensor& features,
                               const KernelRegion& region, const Axes& stride,
                               const std::string& reduce, const std::optional<Key>& target,
                               bool transposed, bool expand, bool with_counts) {
             const PoolOptions options{region, stride, reduce, target, expand, with_counts};
             auto [output, rows, counts] =
                 (transposed ? pool_transpose : pool)(self, key, features, options);
             return std::tuple(output, rows, counts);
           }))
      .def("convolve",
           released([](Manager& self, const Key& key, const Tensor& features, const Tensor& weight,
                       const KernelRegion& region, const Axes& stride, int64_t groups,
                       const std::optional<Key>& target, bool transposed, bool expand,
                       const std::optional<Tensor>& bias, const std::optional<Tensor>& residual,
                       bool relu) {
             const ConvolutionOptions options{region, stride, groups,   target,
                                              expand, bias,   residual, relu};
             const Convolved result =
                 (transposed ? convolve_transpose : convolve)(self, key, features, weight, options);
             return std::tuple(result.features,
                               result.key == key ? std::nullopt : std::optional(result.key));
           }))
      .def("global_pool", released([](Manager& self, const Key& key, const Tensor& features,
                                      const std::string& reduce) {
             const Pooled pooled = global_pool(self, key, features, reduce);
             return std::tuple(pooled.features, pooled.key);
           }))
      .def("broadcast", released(&broadcast))
      .def("instance_norm", released(&instance_norm))
      .def("interpolate", released([](Manager& self, const Key& key, const Tensor& features,
                                      const Tensor& points) {
             auto [output, corners, weights] = interpolate(self, key, features, points);
             return std::tuple(output, corners, weights);
           }))
      .def("splat", released([](Manager& self, const Tensor& points, const Tensor& features) {
             auto [output, key] = splat(self, points, features);
             return std::tuple(output, key);
           }));
  module.attr("MAX_CHANNELS") = kMaxChannels;
  module.def("convolution_path", released(&convolution_path));
  module.def("try_batch_norm",
             released([](const Tensor& features, const Tensor& weight, const Tensor& bias,
                         const Tensor& mean, const Tensor& variance, const Tensor& batches,
                         bool training, double momentum, double eps) {
               return detail::try_batch_norm(features, {weight, bias, mean, variance, batches},
                                             training, momentum, eps);
             }));
}

}  // namespace voxops::bindings
