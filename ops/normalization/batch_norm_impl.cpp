#include "voxops/ops/normalization/batch_norm_impl.h"

#include <ATen/ops/_native_batch_norm_legit.h>
#include <ATen/ops/native_batch_norm.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/threshold_backward.h>

namespace voxops {
namespace {

using at::Tensor;

// In float32, since torch's statistics would otherwise have the dtype of the parameters.

std::tuple<Tensor, Tensor, Tensor> torch_batch_norm(const Tensor& features, const Tensor& weight,
                                                    const Tensor& bias, const Tensor& running_mean,
                                                    const Tensor& running_var,
                                                    const Tensor& batches, double momentum,
                                                    double eps) {
  Tensor mean = running_mean.to(at::kFloat);
  Tensor variance = running_var.to(at::kFloat);
  auto results = at::_native_batch_norm_legit(features, weight.to(at::kFloat), bias.to(at::kFloat),
                                              mean, variance, /*training=*/true, momentum, eps);
  running_mean.copy_(mean);
  running_var.copy_(variance);
  batches.add_(1);
  return results;
}

std::tuple<Tensor, Tensor, Tensor> torch_batch_norm_backward(const Tensor& grad,
                                                             const Tensor& features,
                                                             const Tensor& weight,
                                                             const Tensor& mean,
                                                             const Tensor& inverse_deviation) {
  const auto [of_features, of_weight, of_bias] = at::native_batch_norm_backward(
      grad, features, weight.to(at::kFloat), {}, {}, mean, inverse_deviation,
      /*train=*/true, /*eps=*/0, {true, true, true});
  return {of_features, of_weight.to(weight.scalar_type()), of_bias.to(weight.scalar_type())};
}

std::tuple<Tensor, Tensor, Tensor> default_batch_norm_relu(
    const Tensor& features, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
    const Tensor& running_var, const Tensor& batches, double momentum, double eps,
    const std::optional<Tensor>& residual) {
  const auto [output, mean, inverse_deviation] = batch_norm_forward_impl(
      features, weight, bias, running_mean, running_var, batches, momentum, eps);
  return {(residual ? output.add_(*residual) : output).relu_(), mean, inverse_deviation};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> default_batch_norm_relu_backward(
    const Tensor& grad, const Tensor& features, const Tensor& weight, const Tensor& /*bias*/,
    const Tensor& mean, const Tensor& inverse_deviation, const Tensor& output, bool with_residual) {
  const Tensor passed = at::threshold_backward(grad, output, 0);
  return std::tuple_cat(batch_norm_backward_impl(passed, features, weight, mean, inverse_deviation),
                        std::tuple(with_residual ? passed : Tensor()));
}

Tensor torch_batch_norm_inference(const Tensor& features, const Tensor& weight, const Tensor& bias,
                                  const Tensor& running_mean, const Tensor& running_var,
                                  double eps) {
  return std::get<0>(at::native_batch_norm(features, weight, bias, running_mean, running_var,
                                           /*training=*/false, /*momentum=*/0, eps));
}

}  // namespace

VOXOPS_DEFINE_IMPL(batch_norm_forward_impl, torch_batch_norm);
VOXOPS_DEFINE_IMPL(batch_norm_backward_impl, torch_batch_norm_backward);
VOXOPS_DEFINE_IMPL(batch_norm_relu_impl, default_batch_norm_relu);
VOXOPS_DEFINE_IMPL(batch_norm_relu_backward_impl, default_batch_norm_relu_backward);
VOXOPS_DEFINE_IMPL(batch_norm_inference_impl, torch_batch_norm_inference);

}  // namespace voxops
