#include "normalization/instance_norm.h"

#include "support/tensors.h"
#include "voxops/ops/normalization/instance_norm_impl.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

InstanceNorm instance_norm_of(const Tensor& features, const GroupingView& samples,
                              const Tensor& weight, const Tensor& mean,
                              const Tensor& inverse_deviation, const Tensor& output) {
  return {.type = float_type_of(features),
          .channels = static_cast<int>(features.size(1)),
          .samples = samples,
          .features = features.const_data_ptr(),
          .weight = weight.const_data_ptr(),
          .mean = mean.data_ptr(),
          .inverse_deviation = inverse_deviation.data_ptr(),
          .output = output.mutable_data_ptr()};
}

std::tuple<Tensor, Tensor, Tensor> normalize_samples(const Tensor& features, const Tensor& index,
                                                     const Tensor& order, const Tensor& offsets,
                                                     const Tensor& weight, const Tensor& bias,
                                                     double eps) {
  Context context;
  const GroupingView samples = view_grouping(index, order, offsets);
  const Tensor output = allocate(features.sizes(), features.scalar_type());
  const Tensor mean = allocate({samples.voxels, features.size(1)}, weight.scalar_type());
  const Tensor inverse_deviation = allocate(mean.sizes(), mean.scalar_type());
  launch_instance_norm(context,
                       instance_norm_of(features, samples, weight, mean, inverse_deviation, output),
                       bias.const_data_ptr(), eps);
  return {output, mean, inverse_deviation};
}

std::tuple<Tensor, Tensor, Tensor> normalize_samples_backward(
    const Tensor& grad, const Tensor& features, const Tensor& index, const Tensor& order,
    const Tensor& offsets, const Tensor& weight, const Tensor& mean,
    const Tensor& inverse_deviation) {
  Context context;
  const Tensor of_features = allocate(features.sizes(), features.scalar_type());
  const Tensor weight_shares = allocate(mean.sizes(), mean.scalar_type());
  const Tensor bias_shares = allocate(mean.sizes(), mean.scalar_type());
  launch_instance_norm_backward(context,
                                instance_norm_of(features, view_grouping(index, order, offsets),
                                                 weight, mean, inverse_deviation, of_features),
                                {.grad = grad.const_data_ptr(),
                                 .weight_shares = weight_shares.mutable_data_ptr(),
                                 .bias_shares = bias_shares.mutable_data_ptr()});
  return {of_features, weight_shares, bias_shares};
}

}  // namespace

REGISTER_DEVICE_IMPL(instance_norm_impl, CUDA, normalize_samples);
REGISTER_DEVICE_IMPL(instance_norm_backward_impl, CUDA, normalize_samples_backward);

}  // namespace voxops::cuda
