#include "voxops/ops/normalization/batch_norm.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/derivative.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/normalization/batch_norm_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::BatchNormState;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

bool is_plain(const Tensor& tensor) {
  return tensor.layout() == at::kStrided && !tensor.is_nested() && !tensor.is_meta() &&
         !at::isTensorSubclassLike(tensor) && !tensor._fw_grad(/*level=*/0).defined();
}

bool kernels_cover(const Tensor& features, const BatchNormState& state) {
  const at::ScalarType dtype = features.scalar_type();
  const at::ScalarType kept_as = state.weight.scalar_type();
  const auto fits = [&](const Tensor& vector) {
    return is_plain(vector) && vector.sizes() == features.sizes().slice(1) &&
           vector.is_contiguous() && vector.scalar_type() == kept_as &&
           vector.device() == features.device();
  };
  return is_plain(features) && features.dim() == 2 && features.size(0) >= 2 &&
         features.size(0) <= kMaxRows && features.size(1) >= 1 &&
         features.size(1) <= kMaxChannels &&
         (dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat) &&
         (kept_as == dtype || kept_as == at::kFloat) && fits(state.weight) && fits(state.bias) &&
         fits(state.running_mean) && fits(state.running_var) && state.batches.numel() == 1 &&
         state.batches.scalar_type() == at::kLong && state.batches.device() == features.device();
}

struct BatchNorm : torch::autograd::Function<BatchNorm> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& weight,
                        const Tensor& bias, const BatchNormState& state, double momentum,
                        double eps) {
    auto [output, mean, inverse_deviation] =
        batch_norm_forward_impl(features, weight, bias, state.running_mean, state.running_var,
                                state.batches, momentum, eps);
    context->save_for_backward({features, weight, mean, inverse_deviation});
    context->saved_data["eps"] = eps;
    return output;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    variable_list result(6);
    // Torch's has a derivative of its own.
    std::tie(result[0], result[1], result[2]) =
        c10::GradMode::is_enabled()
            ? at::native_batch_norm_backward(
                  grads[0], saved[0], saved[1].to(at::kFloat), {}, {}, saved[2], saved[3],
                  /*train=*/true, context->saved_data["eps"].toDouble(), {true, true, true})
            : batch_norm_backward_impl(grads[0].contiguous(), saved[0].contiguous(), saved[1],
                                       saved[2], saved[3]);
    return result;
  }
};

}  // namespace

std::optional<Tensor> detail::try_batch_norm(const Tensor& features, const BatchNormState& state,
                                             bool training, double momentum, double eps) {
  if (!kernels_cover(features, state) || !(eps > 0)) {
    return std::nullopt;
  }
  if (training) {
    return BatchNorm::apply(features.contiguous(), state.weight, state.bias, state, momentum, eps);
  }
  if (needs_derivative(features, state.weight, state.bias)) {
    return std::nullopt;
  }
  return batch_norm_inference_impl(features.contiguous(), state.weight, state.bias,
                                   state.running_mean, state.running_var, eps);
}

}  // namespace voxops
