#include "bindings.h"
#include "voxops/ops/normalization/batch_norm.h"
#include "voxops/ops/normalization/instance_norm.h"
#include "without_gil.h"

namespace voxops::bindings {

void bind_normalization(pybind11::module_& module) {
  using at::Tensor;
  module.def("instance_norm", without_gil(&detail::scaled_instance_norm));
  module.def("try_batch_norm",
             without_gil([](const Tensor& features, const Tensor& weight, const Tensor& bias,
                            const Tensor& mean, const Tensor& variance, const Tensor& batches,
                            bool training, double momentum, double eps,
                            const std::optional<Tensor>& residual, bool relu) {
               return detail::try_batch_norm(features, {weight, bias, mean, variance, batches},
                                             training, momentum, eps, {residual, relu});
             }));
}

}  // namespace voxops::bindings
