#include "normalization/batch_norm.h"

#include "support/tensors.h"
#include "voxops/ops/normalization/batch_norm_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

Normalization normalization(const Tensor& features, const Tensor& weight, const Tensor& output) {
  return {.type = float_type_of(features),
          .float_parameters = weight.scalar_type() == at::kFloat,
          .rows = rows_of(features),
          .channels = static_cast<int>(features.size(1)),
          .features = features.const_data_ptr(),
          .weight = weight.const_data_ptr(),
          .output = output.mutable_data_ptr()};
}

RunningStatistics running_statistics(const Tensor& mean, const Tensor& variance, double eps) {
  return {.mean = mean.data_ptr(), .variance = variance.data_ptr(), .eps = static_cast<float>(eps)};
}

BatchStatistics batch_statistics(const Tensor& mean, const Tensor& inverse_deviation) {
  return {.mean = mean.data_ptr<float>(), .inverse_deviation = inverse_deviation.data_ptr<float>()};
}

std::tuple<Tensor, Tensor, Tensor> normalize_batch(const Tensor& features, const Tensor& weight,
                                                   const Tensor& bias, const Tensor& running_mean,
                                                   const Tensor& running_var, const Tensor& batches,
                                                   double momentum, double eps,
                                                   const std::optional<Tensor>& residual,
                                                   bool relu) {
  Context context;
  const Tensor output = allocate(features.sizes(), features.scalar_type());
  const Tensor mean = allocate(weight.sizes(), at::kFloat);
  const Tensor inverse_deviation = allocate(weight.sizes(), at::kFloat);
  launch_batch_norm(context, normalization(features, weight, output),
                    {.bias = bias.const_data_ptr(),
                     .running = running_statistics(running_mean, running_var, eps),
                     .batches = batches.data_ptr<int64_t>(),
                     .momentum = static_cast<float>(momentum),
                     .batch = batch_statistics(mean, inverse_deviation),
                     .residual = residual ? residual->const_data_ptr() : nullptr,
                     .relu = relu});
  return {output, mean, inverse_deviation};
}

std::tuple<Tensor, Tensor, Tensor> batch_norm_forward(
    const Tensor& features, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, const Tensor& batches, double momentum, double eps) {
  return normalize_batch(features, weight, bias, running_mean, running_var, batches, momentum, eps,
                         /*residual=*/{}, /*relu=*/false);
}

std::tuple<Tensor, Tensor, Tensor> batch_norm_relu(const Tensor& features, const Tensor& weight,
                                                   const Tensor& bias, const Tensor& running_mean,
                                                   const Tensor& running_var, const Tensor& batches,
                                                   double momentum, double eps,
                                                   const std::optional<Tensor>& residual) {
  return normalize_batch(features, weight, bias, running_mean, running_var, batches, momentum, eps,
                         residual, /*relu=*/true);
}

/// Allocates the gradients of the features, the weight and the bias, which `backward` lacks.
std::tuple<Tensor, Tensor, Tensor> norm_gradients(const Tensor& features, const Tensor& weight,
                                                  NormBackward backward) {
  Context context;
  const Tensor of_features = allocate(features.sizes(), features.scalar_type());
  const Tensor of_weight = allocate(weight.sizes(), weight.scalar_type());
  const Tensor of_bias = allocate(weight.sizes(), weight.scalar_type());
  backward.grad_weight = of_weight.data_ptr();
  backward.grad_bias = of_bias.data_ptr();
  launch_batch_norm_backward(context, normalization(features, weight, of_features), backward);
  return {of_features, of_weight, of_bias};
}

std::tuple<Tensor, Tensor, Tensor> batch_norm_backward(const Tensor& grad, const Tensor& features,
                                                       const Tensor& weight, const Tensor& mean,
                                                       const Tensor& inverse_deviation) {
  return norm_gradients(
      features, weight,
      {.grad = grad.const_data_ptr(), .batch = batch_statistics(mean, inverse_deviation)});
}

std::tuple<Tensor, Tensor, Tensor, Tensor> batch_norm_relu_backward(
    const Tensor& grad, const Tensor& features, const Tensor& weight, const Tensor& bias,
    const Tensor& mean, const Tensor& inverse_deviation, const Tensor& output, bool with_residual) {
  NormBackward backward{.grad = grad.const_data_ptr(),
                        .batch = batch_statistics(mean, inverse_deviation)};
  Tensor of_residual;
  if (with_residual) {
    of_residual = allocate(features.sizes(), features.scalar_type());
    backward.result = output.const_data_ptr();
    backward.grad_residual = of_residual.mutable_data_ptr();
  } else {
    backward.bias = bias.const_data_ptr();
  }
  return std::tuple_cat(norm_gradients(features, weight, backward), std::tuple(of_residual));
}

Tensor batch_norm_inference(const Tensor& features, const Tensor& weight, const Tensor& bias,
                            const Tensor& running_mean, const Tensor& running_var, double eps) {
  Context context;
  Tensor output = allocate(features.sizes(), features.scalar_type());
  launch_batch_norm_inference(context, normalization(features, weight, output),
                              bias.const_data_ptr(),
                              running_statistics(running_mean, running_var, eps));
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(batch_norm_forward_impl, CUDA, batch_norm_forward);
REGISTER_DEVICE_IMPL(batch_norm_backward_impl, CUDA, batch_norm_backward);
REGISTER_DEVICE_IMPL(batch_norm_relu_impl, CUDA, batch_norm_relu);
REGISTER_DEVICE_IMPL(batch_norm_relu_backward_impl, CUDA, batch_norm_relu_backward);
REGISTER_DEVICE_IMPL(batch_norm_inference_impl, CUDA, batch_norm_inference);

}  // namespace voxops::cuda
