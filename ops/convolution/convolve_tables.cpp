#include "voxops/ops/convolution/convolve_tables.h"

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/convolution/parameters.h"

namespace voxops {
namespace {

using at::Tensor;
using at::TensorList;
using detail::ConvolutionTables;
using detail::kConvolution;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void check_rows(const char* name, const Tensor& rows, int64_t channels, const Tensor& weight) {
  const Argument argument(kConvolution, name, rows);
  argument.dims(2).floating().same_device(Argument(kConvolution, "weight", weight));
  TORCH_CHECK(rows.size(1) == channels, kConvolution, ": ", name, " must have the weight's ",
              channels, " channels, got shape ", rows.sizes());
  TORCH_CHECK(rows.scalar_type() == weight.scalar_type(), kConvolution, ": ", name,
              " must have the weight's dtype (", name_of(weight.scalar_type()),
              ") unless autocast is on, got ", name_of(rows.scalar_type()));
}

void check_table(const char* name, const Tensor& table, const Tensor& weight) {
  Argument(kConvolution, name, table).dims(2).dtype(at::kInt);
  TORCH_CHECK(table.size(1) == weight.size(0), kConvolution,
              ": weight must have a matrix for each of the ", table.size(1),
              " offsets of the kernel, got shape ", weight.sizes());
}

Tensor convolve_kernel(const Tensor& features, const Tensor& weight, int64_t groups,
                       const OptionalTensor& bias, const OptionalTensor& residual, bool relu,
                       const Tensor& neighbors, TensorList plan, const OptionalTensor& /*reverse*/,
                       TensorList /*reverse_plan*/, bool /*mirrored*/, TensorList /*pairs*/) {
  const Tensor matrices = detail::grouped_weight(kConvolution, weight, groups);
  check_rows("features", features, groups * weight.size(1), weight);
  check_table("neighbors", neighbors, weight);
  const Argument parameter(kConvolution, "weight", weight);
  if (bias) {
    Argument(kConvolution, "bias", *bias)
        .shape({weight.size(2)})
        .dtype(weight.scalar_type())
        .same_device(parameter);
  }
  if (residual) {
    check_rows("residual", *residual, weight.size(2), weight);
    Argument(kConvolution, "residual", *residual)
        .same_rows(Argument(kConvolution, "the output", neighbors));
  }
  return convolution_forward_impl(features.contiguous(), matrices, neighbors.contiguous(), plan,
                                  detail::contiguous(bias), detail::contiguous(residual), relu);
}
using Convolve = detail::Operator<"_convolve", convolve_kernel>;

Tensor backward_input_kernel(const Tensor& grad, const Tensor& weight, int64_t groups,
                             const Tensor& reverse, TensorList plan, bool mirrored) {
  const Tensor matrices = detail::grouped_weight(kConvolution, weight, groups);
  check_rows("grad", grad, weight.size(2), weight);
  check_table("reverse", reverse, weight);
  return convolution_backward_input_impl(grad.contiguous(), matrices, reverse.contiguous(), plan,
                                         mirrored);
}
using ConvolveBackwardInput = detail::Operator<"_convolve_backward_input", backward_input_kernel>;

Tensor backward_weight_kernel(const Tensor& features, const Tensor& grad, const Tensor& weight,
                              int64_t groups, const Tensor& neighbors, TensorList pairs) {
  detail::grouped_weight(kConvolution, weight, groups);
  check_rows("features", features, groups * weight.size(1), weight);
  check_rows("grad", grad, weight.size(2), weight);
  check_table("neighbors", neighbors, weight);
  return convolution_backward_weight_impl(features.contiguous(), grad.contiguous(),
                                          neighbors.contiguous(), pairs, groups);
}
using ConvolveBackwardWeight =
    detail::Operator<"_convolve_backward_weight", backward_weight_kernel>;

struct ConvolveWithBias : torch::autograd::Function<ConvolveWithBias> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& weight,
                        const OptionalTensor& bias, int64_t groups,
                        const ConvolutionTables& tables) {
    // Each gradient keeps only what it reads. The plans go last, since their lengths vary.
    const auto reverse = tables.reverse.value_or(CoordinateManager::Planned{});
    variable_list saved{weight.requires_grad() ? features : Tensor(), weight, tables.forward.table,
                        reverse.table};
    saved.insert(saved.end(), reverse.plan.begin(), reverse.plan.end());
    saved.insert(saved.end(), tables.pairs.begin(), tables.pairs.end());
    context->save_for_backward(std::move(saved));
    context->saved_data["groups"] = groups;
    context->saved_data["mirrored"] = tables.mirrored;
    context->saved_data["plan_size"] = std::ssize(reverse.plan);
    context->saved_data["has_bias"] = bias.has_value();
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return detail::convolve_tables(features, weight, groups, {.bias = bias},
                                   {.forward = tables.forward});
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& settings = context->saved_data;
    const int64_t groups = settings["groups"].toInt();
    const int64_t plan_size = settings["plan_size"].toInt();
    const variable_list saved = context->get_saved_variables();
    const TensorList plans = TensorList(saved).slice(4);
    const Tensor grad = grads[0].contiguous();
    std::optional<at::AutoDispatchBelowADInplaceOrView> below_autograd;  // Spares boxing each call.
    if (!needs_derivative(grad, saved[0], saved[1])) {
      below_autograd.emplace();
    }
    variable_list result(5);
    if (context->needs_input_grad(0)) {
      result[0] =
          ConvolveBackwardInput::call(grad, saved[1], groups, saved[3], plans.slice(0, plan_size),
                                      settings["mirrored"].toBool());
    }
    if (context->needs_input_grad(1)) {
      result[1] = ConvolveBackwardWeight::call(saved[0], grad, saved[1], groups, saved[2],
                                               plans.slice(plan_size));
    }
    if (settings["has_bias"].toBool() && context->needs_input_grad(2)) {
      result[2] = detail::sum_rows(grad);
    }
    return result;
  }
};

/// The residual sum and the ReLU are torch's own here, and so are their gradients.
struct ConvolveGradient {
  static Tensor apply(const Tensor& features, const Tensor& weight, int64_t groups,
                      const OptionalTensor& bias, const OptionalTensor& residual, bool relu,
                      const Tensor& neighbors, TensorList plan, const OptionalTensor& reverse,
                      TensorList reverse_plan, bool mirrored, TensorList pairs) {
    TORCH_CHECK(reverse || !needs_derivative(features), kConvolution,
                ": a gradient needs the reverse table");
    ConvolutionTables tables{
        .forward = {neighbors, plan.vec()}, .mirrored = mirrored, .pairs = pairs.vec()};
    if (reverse) {
      tables.reverse = {*reverse, reverse_plan.vec()};
    }
    Tensor output = ConvolveWithBias::apply(features, weight, bias, groups, tables);
    if (residual) {
      Argument(kConvolution, "residual", *residual)
          .shape(output.sizes())
          .dtype(output.scalar_type());
      output.add_(*residual);
    }
    return relu ? output.relu_() : output;
  }
};

}  // namespace

Tensor detail::convolve_tables(const Tensor& features, const Tensor& weight, int64_t groups,
                               const ConvolutionEpilogue& epilogue,
                               const ConvolutionTables& tables) {
  const auto& [bias, residual, relu] = epilogue;
  const auto& [forward, reverse, mirrored, pairs] = tables;
  return Convolve::call(features, weight, groups, bias, residual, relu, forward.table, forward.plan,
                        reverse ? OptionalTensor(reverse->table) : std::nullopt,
                        reverse ? TensorList(reverse->plan) : TensorList(), mirrored, pairs);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.convolution");
  Convolve::define<ConvolveGradient>(
      library,
      {.signature =
           "(Tensor features, Tensor weight, int groups, Tensor? bias,"
           " Tensor? residual, bool relu, Tensor neighbors, Tensor[] plan, Tensor? reverse,"
           " Tensor[] reverse_plan, bool mirrored, Tensor[] pairs) -> Tensor",
       .lowered = {"features", "weight", "bias", "residual"}});
  ConvolveBackwardInput::define(library, {"(Tensor grad, Tensor weight, int groups, Tensor reverse,"
                                          " Tensor[] plan, bool mirrored) -> Tensor"});
  ConvolveBackwardWeight::define(library,
                                 {"(Tensor features, Tensor grad, Tensor weight,"
                                  " int groups, Tensor neighbors, Tensor[] pairs) -> Tensor"});
}

}  // namespace voxops
