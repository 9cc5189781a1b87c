#include "voxops/ops/normalization/batch_norm.h"

#include <ATen/TracerMode.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/threshold_backward.h>
#include <ATen/ops/zeros_like.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/normalization/batch_norm_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::BatchNormState;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using OptionalTensor = std::optional<Tensor>;
using Triple = std::tuple<Tensor, Tensor, Tensor>;
using Vectors = std::initializer_list<std::reference_wrapper<const Tensor>>;

constexpr const char* kBatchNorm = "batch_norm";

bool is_dense(const Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested();
}

/// Whether the kernels take these features, with these vectors of one value for each channel.
bool kernels_cover(const Tensor& features, Vectors vectors) {
  if (!is_dense(features) || features.dim() != 2) {
    return false;
  }
  const at::ScalarType dtype = features.scalar_type();
  const int64_t channels = features.sym_size(1).guard_int(__FILE__, __LINE__);
  const Tensor& first = *vectors.begin();
  const auto fits = [&](const Tensor& vector) {
    return is_dense(vector) && vector.dim() == 1 && vector.sym_size(0) == channels &&
           vector.scalar_type() == first.scalar_type() && vector.device() == features.device();
  };
  return channels >= 1 && channels <= kMaxChannels && std::ranges::all_of(vectors, fits) &&
         (dtype == at::kHalf || dtype == at::kBFloat16 || dtype == at::kFloat) &&
         (first.scalar_type() == dtype || first.scalar_type() == at::kFloat);
}

bool is_counter(const Tensor& batches, const Tensor& features) {
  return is_dense(batches) && batches.sym_numel() == 1 && batches.scalar_type() == at::kLong &&
         batches.device() == features.device();
}

bool suits_as_residual(const Tensor& residual, const Tensor& features) {
  return is_dense(residual) && residual.dim() == 2 && residual.device() == features.device() &&
         residual.scalar_type() == features.scalar_type() &&
         TORCH_STATICALLY_KNOWN_TRUE(residual.sym_size(0).sym_eq(features.sym_size(0))) &&
         residual.sym_size(1) == features.sym_size(1);
}

void check_covered(const Tensor& features, Vectors vectors) {
  Argument(kBatchNorm, "features", features).dims(2);
  TORCH_CHECK(kernels_cover(features, vectors), kBatchNorm,
              ": features must be float16, bfloat16 or float32, and the parameters must hold one "
              "value for each channel, on their device, in their dtype or in float32");
}

Triple train_kernel(const Tensor& features, const Tensor& weight, const Tensor& bias,
                    const Tensor& running_mean, const Tensor& running_var, const Tensor& batches,
                    double momentum, double eps, const OptionalTensor& residual, bool relu) {
  check_covered(features, {weight, bias, running_mean, running_var});
  if (residual) {
    TORCH_CHECK(relu, kBatchNorm, ": residual needs relu");
    Argument(kBatchNorm, "residual", *residual)
        .shape(features.sizes())
        .dtype(features.scalar_type());
  }
  TORCH_CHECK(is_counter(batches, features), kBatchNorm, ": batches must be one int64");
  TORCH_CHECK_VALUE(features.size(0) != 1, kBatchNorm,
                    ": features must have more than 1 row when training");
  if (features.size(0) == 0) {
    batches.add_(1);
    return {features.new_empty(features.sizes()), at::zeros_like(weight, at::kFloat),
            at::zeros_like(weight, at::kFloat)};
  }
  const Tensor mean = running_mean.contiguous();
  const Tensor variance = running_var.contiguous();
  const auto run = [&](const auto& impl, const auto&... others) {
    return impl(features.contiguous(), weight.contiguous(), bias.contiguous(), mean, variance,
                batches, momentum, eps, others...);
  };
  Triple results =
      relu ? run(batch_norm_relu_impl, detail::contiguous(residual)) : run(batch_norm_forward_impl);
  if (!mean.is_same(running_mean) || !variance.is_same(running_var)) {
    running_mean.copy_(mean);
    running_var.copy_(variance);
  }
  return results;
}
using TrainBatchNorm = detail::Operator<"_batch_norm", train_kernel>;

void check_backward(const Tensor& grad, const Tensor& features, const Tensor& weight,
                    const Tensor& mean, const Tensor& inverse_deviation) {
  check_covered(features, {weight});
  Argument(kBatchNorm, "grad", grad).shape(features.sizes()).dtype(features.scalar_type());
  Argument(kBatchNorm, "mean", mean).shape(weight.sizes()).dtype(at::kFloat);
  Argument(kBatchNorm, "inverse_deviation", inverse_deviation)
      .shape(weight.sizes())
      .dtype(at::kFloat);
  TORCH_CHECK_VALUE(features.size(0) != 1, kBatchNorm, ": features must not have exactly 1 row");
}

Triple batch_norm_backward_kernel(const Tensor& grad, const Tensor& features, const Tensor& weight,
                                  const Tensor& mean, const Tensor& inverse_deviation) {
  check_backward(grad, features, weight, mean, inverse_deviation);
  if (features.size(0) == 0) {
    return {features.new_empty(features.sizes()), at::zeros_like(weight), at::zeros_like(weight)};
  }
  return batch_norm_backward_impl(grad.contiguous(), features.contiguous(), weight.contiguous(),
                                  mean.contiguous(), inverse_deviation.contiguous());
}
using BatchNormBackward = detail::Operator<"_batch_norm_backward", batch_norm_backward_kernel>;

/// Without a residual, its gradient has no rows.
std::tuple<Tensor, Tensor, Tensor, Tensor> relu_backward_kernel(
    const Tensor& grad, const Tensor& features, const Tensor& weight, const Tensor& bias,
    const Tensor& mean, const Tensor& inverse_deviation, const Tensor& output, bool with_residual) {
  check_backward(grad, features, weight, mean, inverse_deviation);
  check_covered(features, {weight, bias});
  Argument(kBatchNorm, "output", output).shape(features.sizes()).dtype(features.scalar_type());
  const auto no_rows = [&] { return features.new_empty({0, features.size(1)}); };
  if (features.size(0) == 0) {
    return {no_rows(), at::zeros_like(weight), at::zeros_like(weight), no_rows()};
  }
  const auto [of_features, of_weight, of_bias, of_residual] = batch_norm_relu_backward_impl(
      grad.contiguous(), features.contiguous(), weight.contiguous(), bias.contiguous(),
      mean.contiguous(), inverse_deviation.contiguous(), output.contiguous(), with_residual);
  return {of_features, of_weight, of_bias, with_residual ? of_residual : no_rows()};
}
using BatchNormReluBackward = detail::Operator<"_batch_norm_relu_backward", relu_backward_kernel>;

struct BatchNormGradient : torch::autograd::Function<BatchNormGradient> {
  /// The statistics go in and come out beside autograd, which has nothing to record for them.
  static variable_list apply(const Tensor& features, const Tensor& weight, const Tensor& bias,
                             const Tensor& running_mean, const Tensor& running_var,
                             const Tensor& batches, double momentum, double eps,
                             const OptionalTensor& residual, bool relu) {
    const BatchNormState state{weight, bias, running_mean, running_var, batches};
    Triple results;
    const Tensor output =
        Function::apply(features, weight, bias, residual, relu, state, momentum, eps, &results);
    return {output, std::get<1>(results), std::get<2>(results)};
  }

  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& weight,
                        const Tensor& bias, const OptionalTensor& residual, bool relu,
                        const BatchNormState& state, double momentum, double eps, Triple* results) {
    auto& [output, mean, inverse_deviation] = *results = TrainBatchNorm::call_below_autograd(
        features, weight, bias, state.running_mean, state.running_var, state.batches, momentum, eps,
        residual, relu);
    context->save_for_backward({features, weight, mean, inverse_deviation, relu ? bias : Tensor(),
                                relu ? output : Tensor()});
    context->saved_data["eps"] = eps;
    context->saved_data["has_residual"] = residual.has_value();
    return std::move(output);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [features, weight, mean, inverse_deviation, bias, output] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4], saved[5]);
    const bool has_residual = context->saved_data["has_residual"].toBool();
    variable_list result(9);
    Tensor of_sum;
    if (c10::GradMode::is_enabled()) {  // Torch's steps have derivatives of their own.
      of_sum = output.defined() ? at::threshold_backward(grads[0], output, 0) : grads[0];
      std::tie(result[0], result[1], result[2]) = at::native_batch_norm_backward(
          of_sum, features, weight.to(at::kFloat), {}, {}, mean, inverse_deviation,
          /*train=*/true, context->saved_data["eps"].toDouble(), {true, true, true});
    } else if (output.defined()) {
      std::tie(result[0], result[1], result[2], of_sum) =
          BatchNormReluBackward::call_below_autograd(grads[0], features, weight, bias, mean,
                                                     inverse_deviation, output, has_residual);
    } else {
      std::tie(result[0], result[1], result[2]) = BatchNormBackward::call_below_autograd(
          grads[0], features, weight, mean, inverse_deviation);
    }
    if (has_residual) {
      result[3] = of_sum;
    }
    return result;
  }
};

/// With fixed statistics, batch norm is arithmetic that torch can differentiate.
struct BatchNormArithmetic {
  static Tensor apply(const Tensor& features, const Tensor& weight, const Tensor& bias,
                      const Tensor& running_mean, const Tensor& running_var, double eps) {
    check_covered(features, {weight, bias, running_mean, running_var});
    const Tensor scale = widened(running_var).add(eps).rsqrt().mul(weight);
    return at::addcmul(bias, widened(features).sub(running_mean), scale).to(features.scalar_type());
  }
};

Tensor inference_kernel(const Tensor& features, const Tensor& weight, const Tensor& bias,
                        const Tensor& running_mean, const Tensor& running_var, double eps) {
  // The `_impl` takes at least two rows.
  if (is_dense(features) && features.dim() == 2 && features.size(0) < 2) {
    return BatchNormArithmetic::apply(features, weight, bias, running_mean, running_var, eps)
        .contiguous();
  }
  check_covered(features, {weight, bias, running_mean, running_var});
  return batch_norm_inference_impl(features.contiguous(), weight.contiguous(), bias.contiguous(),
                                   running_mean.contiguous(), running_var.contiguous(), eps);
}
using InferBatchNorm = detail::Operator<"_batch_norm_inference", inference_kernel>;

/// Eager calls leave to torch what it does better: few rows, for which it has the messages, the
/// gradient with fixed statistics, forward-mode derivatives and function transforms. So
/// does torch.jit.trace, whose programs must run without voxops.
bool is_left_to_torch(const Tensor& features, const BatchNormState& state, const Tensor& residual,
                      bool training) {
  const auto is_unusual = [](const Tensor& tensor) {
    return tensor.defined() &&
           (tensor.is_meta() || !detail::is_real(tensor) || tensor._fw_grad(/*level=*/0).defined());
  };
  return at::tracer::impl::is_dispatch_enabled() ||
         std::ranges::any_of(Vectors{features, state.weight, state.bias, state.running_mean,
                                     state.running_var, residual},
                             is_unusual) ||
         features.size(0) < 2 || features.size(0) > kMaxRows ||
         (!training && needs_derivative(features, state.weight, state.bias));
}

}  // namespace

std::optional<Tensor> detail::try_batch_norm(const Tensor& features, const BatchNormState& state,
                                             bool training, double momentum, double eps,
                                             const Activation& activation) {
  const auto& [weight, bias, running_mean, running_var, batches] = state;
  const auto& [residual, relu] = activation;
  if (!kernels_cover(features, {weight, bias, running_mean, running_var}) ||
      !is_counter(batches, features) || !(eps > 0) ||
      (residual && !suits_as_residual(*residual, features))) {
    return std::nullopt;
  }
  const bool is_traced = features.key_set().has(c10::DispatchKey::Python) && !is_real(features);
  if (!is_traced && is_left_to_torch(features, state, residual.value_or(Tensor()), training)) {
    return std::nullopt;
  }
  if (training) {
    return std::get<0>(TrainBatchNorm::call(features, weight, bias, running_mean, running_var,
                                            batches, momentum, eps, residual, relu));
  }
  const auto infer = is_traced ? InferBatchNorm::call : InferBatchNorm::call_below_autograd;
  const Tensor output = infer(features, weight, bias, running_mean, running_var, eps);
  if (residual) {
    output.add_(*residual);
  }
  return relu ? output.relu_() : output;
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.normalization");
  TrainBatchNorm::define<BatchNormGradient>(
      library, {"(Tensor features, Tensor weight, Tensor bias, Tensor(a!) running_mean,"
                " Tensor(b!) running_var, Tensor(c!) batches, float momentum, float eps,"
                " Tensor? residual=None, bool relu=False)"
                " -> (Tensor output, Tensor mean, Tensor inverse_deviation)"});
  BatchNormBackward::define(
      library,
      {"(Tensor grad, Tensor features, Tensor weight, Tensor mean,"
       " Tensor inverse_deviation) -> (Tensor of_features, Tensor of_weight, Tensor of_bias)"});
  BatchNormReluBackward::define(
      library, {"(Tensor grad, Tensor features, Tensor weight, Tensor bias, Tensor mean,"
                " Tensor inverse_deviation, Tensor output, bool with_residual)"
                " -> (Tensor of_features, Tensor of_weight, Tensor of_bias, Tensor of_residual)"});
  InferBatchNorm::define<BatchNormArithmetic>(
      library, {"(Tensor features, Tensor weight, Tensor bias, Tensor running_mean,"
                " Tensor running_var, float eps) -> Tensor"});
}

}  // namespace voxops
