#include "voxops/ops/normalization/instance_norm.h"

#include <ATen/OpMathType.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/normalization/instance_norm_impl.h"
#include "voxops/ops/normalization/instance_norm_steps.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;
using Triple = std::tuple<Tensor, Tensor, Tensor>;

constexpr const char* kInstanceNorm = "instance_norm";

void check_samples(const Tensor& features, const Tensor& index, const Tensor& order,
                   const Tensor& offsets) {
  const Argument rows(kInstanceNorm, "features", features);
  rows.dims(2).floating();
  Argument(kInstanceNorm, "index", index).dims(1).dtype(at::kInt).same_rows(rows);
  Argument(kInstanceNorm, "order", order).dims(1).dtype(at::kInt).same_rows(rows);
  Argument(kInstanceNorm, "offsets", offsets).dims(1).dtype(at::kInt);
  TORCH_CHECK(offsets.size(0) > 0, kInstanceNorm, ": offsets must not be empty");
}

/// A vector or a statistic, as kernels take it.
Tensor in_sums_dtype(const char* name, const Tensor& values, at::IntArrayRef shape,
                     const Tensor& features) {
  Argument(kInstanceNorm, name, values)
      .floating()
      .shape(shape)
      .same_device(Argument(kInstanceNorm, "features", features));
  return values.to(at::toOpMathType(features.scalar_type())).contiguous();
}

Triple instance_norm_kernel(const Tensor& features, const Tensor& index, const Tensor& order,
                            const Tensor& offsets, const Tensor& weight, const Tensor& bias,
                            double eps) {
  check_samples(features, index, order, offsets);
  return instance_norm_impl(features.contiguous(), index.contiguous(), order.contiguous(),
                            offsets.contiguous(),
                            in_sums_dtype("weight", weight, features.size(1), features),
                            in_sums_dtype("bias", bias, features.size(1), features), eps);
}
using InstanceNorm = detail::Operator<"_instance_norm", instance_norm_kernel>;

Triple instance_norm_backward_kernel(const Tensor& grad, const Tensor& features,
                                     const Tensor& index, const Tensor& order,
                                     const Tensor& offsets, const Tensor& weight,
                                     const Tensor& mean, const Tensor& inverse_deviation) {
  check_samples(features, index, order, offsets);
  Argument(kInstanceNorm, "grad", grad).shape(features.sizes()).dtype(features.scalar_type());
  const std::array statistics{offsets.size(0) - 1, features.size(1)};
  return instance_norm_backward_impl(
      grad.contiguous(), features.contiguous(), index.contiguous(), order.contiguous(),
      offsets.contiguous(), in_sums_dtype("weight", weight, features.size(1), features),
      in_sums_dtype("mean", mean, statistics, features),
      in_sums_dtype("inverse_deviation", inverse_deviation, statistics, features));
}
using InstanceNormBackward =
    detail::Operator<"_instance_norm_backward", instance_norm_backward_kernel>;

struct InstanceNormGradient : torch::autograd::Function<InstanceNormGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& features,
                               const Tensor& index, const Tensor& order, const Tensor& offsets,
                               const Tensor& weight, const Tensor& bias, double eps) {
    const auto [output, mean, inverse_deviation] =
        InstanceNorm::call_below_autograd(features, index, order, offsets, weight, bias, eps);
    context->save_for_backward({features, index, order, offsets, weight, mean, inverse_deviation});
    context->saved_data["eps"] = eps;
    context->mark_non_differentiable({mean, inverse_deviation});
    context->set_materialize_grads(false);
    return {output, mean, inverse_deviation};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(7);
    if (!grads[0].defined()) {
      return result;
    }
    const variable_list saved = context->get_saved_variables();
    const auto& [features, index, order, offsets, weight] =
        std::tie(saved[0], saved[1], saved[2], saved[3], saved[4]);
    Tensor weight_shares;
    Tensor bias_shares;
    if (c10::GradMode::is_enabled()) {
      const Grouping samples(Grouping::Trusted{}, Tensor(), index, order, offsets);
      const auto [mean, inverse_deviation] =
          detail::sample_statistics(features, samples, context->saved_data["eps"].toDouble());
      std::tie(result[0], weight_shares, bias_shares) = detail::instance_norm_gradients(
          grads[0], features, samples, weight, mean, inverse_deviation);
    } else {
      std::tie(result[0], weight_shares, bias_shares) = InstanceNormBackward::call_below_autograd(
          grads[0], features, index, order, offsets, weight, saved[5], saved[6]);
    }
    // Torch's sum has the same bits for any thread count unless its result is a single number.
    const auto total = [](const Tensor& shares) {
      return shares.sym_size(1) == 1 ? detail::sum_rows(shares) : shares.sum(0);
    };
    result[4] = context->needs_input_grad(4) ? total(weight_shares) : Tensor();
    result[5] = context->needs_input_grad(5) ? total(bias_shares) : Tensor();
    return result;
  }
};

}  // namespace

Tensor detail::scaled_instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                                    const Tensor& features, const std::optional<Tensor>& weight,
                                    const std::optional<Tensor>& bias, double eps) {
  manager.check_features(kInstanceNorm, "features", key, features);
  const Grouping samples = manager.origin(key).samples;
  const auto or_else = [&](const std::optional<Tensor>& vector, int value) {
    return vector ? vector->flatten()
                  : features.new_full_symint({features.sym_size(1)}, value,
                                             at::toOpMathType(features.scalar_type()));
  };
  return std::get<0>(InstanceNorm::call(features, samples.point_to_voxel(), samples.order(),
                                        samples.offsets(), or_else(weight, 1), or_else(bias, 0),
                                        eps));
}

Tensor instance_norm(CoordinateManager& manager, const CoordinateMapKey& key,
                     const Tensor& features, double eps) {
  return detail::scaled_instance_norm(manager, key, features, {}, {}, eps);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.normalization");
  InstanceNorm::define<InstanceNormGradient>(
      library,
      {"(Tensor features, Tensor index, Tensor order, Tensor offsets, Tensor weight,"
       " Tensor bias, float eps) -> (Tensor output, Tensor mean, Tensor inverse_deviation)"});
  InstanceNormBackward::define(
      library, {"(Tensor grad, Tensor features, Tensor index, Tensor order, Tensor offsets,"
                " Tensor weight, Tensor mean, Tensor inverse_deviation)"
                " -> (Tensor of_features, Tensor weight_shares, Tensor bias_shares)"});
}

}  // namespace voxops
