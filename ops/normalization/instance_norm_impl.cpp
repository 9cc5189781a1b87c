#include "voxops/ops/normalization/instance_norm_impl.h"

#include "voxops/ops/normalization/instance_norm_steps.h"

namespace voxops {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor> default_instance_norm(const Tensor& features,
                                                         const Tensor& index, const Tensor& order,
                                                         const Tensor& offsets,
                                                         const Tensor& weight, const Tensor& bias,
                                                         double eps) {
  const Grouping samples(Grouping::Trusted{}, Tensor(), index, order, offsets);
  const auto [mean, inverse_deviation] = detail::sample_statistics(features, samples, eps);
  const Tensor output = widened(features)
                            .sub(detail::spread(mean, samples))
                            .mul_(detail::spread(inverse_deviation.mul(weight), samples))
                            .add_(detail::spread(bias.expand_as(mean), samples));
  return {output.to(features.scalar_type()), mean, inverse_deviation};
}

std::tuple<Tensor, Tensor, Tensor> default_instance_norm_backward(
    const Tensor& grad, const Tensor& features, const Tensor& index, const Tensor& order,
    const Tensor& offsets, const Tensor& weight, const Tensor& mean,
    const Tensor& inverse_deviation) {
  const Grouping samples(Grouping::Trusted{}, Tensor(), index, order, offsets);
  return detail::instance_norm_gradients(grad, features, samples, weight, mean, inverse_deviation);
}

}  // namespace

VOXOPS_DEFINE_IMPL(instance_norm_impl, default_instance_norm);
VOXOPS_DEFINE_IMPL(instance_norm_backward_impl, default_instance_norm_backward);

}  // namespace voxops
