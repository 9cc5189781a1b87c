#include "voxops/ops/convolution/convolve_tables.h"

#include <ATen/OpMathType.h>
#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/coordinates/kernel_arguments.h"
#include "voxops/ops/coordinates/neighbor_tables.h"
#include "voxops/ops/coordinates/plan.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::check_convolved_rows;
using detail::check_convolved_table;
using detail::checked_matrices;
using detail::ConvolutionTables;
using detail::FixedNorm;
using detail::if_defined;
using detail::kConvolution;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tensor plan_kernel(const Tensor& table, c10::SymInt sources) {
  const Tensor rows = detail::int32_table(kConvolution, "table", table);
  const int64_t count = detail::row_count(kConvolution, "sources", sources);
  return detail::plan_handle(convolution_plan_impl, rows, convolution_plan_impl(rows, count));
}
using ConvolutionPlan = detail::Operator<"_convolution_plan", plan_kernel>;

/// A list of pairs can take twice its table's memory, and only the backward pass reads it.
/// Deferred, the lists of a network are made while its activations are being freed, and not at
/// their peak.
// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tensor pairs_kernel(const Tensor& table, c10::SymInt sources) {
  const Tensor rows = detail::int32_table(kConvolution, "table", table);
  const int64_t count = detail::row_count(kConvolution, "sources", sources);
  return detail::deferred_plan_handle(convolution_pairs_impl, rows,
                                      [=] { return convolution_pairs_impl(rows, count); });
}
using ConvolutionPairs = detail::Operator<"_convolution_pairs", pairs_kernel>;

Tensor convolve_kernel(const Tensor& features, const Tensor& weight, int64_t groups,
                       const OptionalTensor& bias, const OptionalTensor& residual, bool relu,
                       const Tensor& neighbors, const OptionalTensor& plan, bool /*mirrored*/,
                       const OptionalTensor& /*reverse*/, const OptionalTensor& /*reverse_plan*/,
                       const OptionalTensor& /*pairs*/) {
  const Tensor matrices = checked_matrices(features, weight, groups, bias, residual, neighbors);
  const Tensor table = neighbors.contiguous();
  return convolution_forward_impl(
      features.contiguous(), matrices, table,
      detail::open_plan(plan, convolution_plan_impl, table, features.size(0)),
      detail::contiguous(bias), detail::contiguous(residual), relu);
}
using Convolve = detail::Operator<"_convolve", convolve_kernel>;

/// Checks the norm's vectors, and gives them the one dtype that kernels take.
FixedNorm checked_norm(FixedNorm norm, const Tensor& weight) {
  c10::SmallVector<std::pair<const char*, Tensor*>, 4> vectors{
      {"the batch norm's running_mean", &norm.mean},
      {"the batch norm's running_var", &norm.variance}};
  if (norm.scale) {
    vectors.emplace_back("the batch norm's weight", &*norm.scale);
  }
  if (norm.shift) {
    vectors.emplace_back("the batch norm's bias", &*norm.shift);
  }
  const Argument parameter(kConvolution, "weight", weight);
  at::ScalarType dtype = weight.scalar_type();
  for (const auto& [name, vector] : vectors) {
    Argument(kConvolution, name, *vector).shape({weight.size(2)}).floating().same_device(parameter);
    dtype = vector->scalar_type() == dtype ? dtype : at::toOpMathType(dtype);
  }
  for (const auto& [name, vector] : vectors) {
    *vector = (vector->scalar_type() == dtype ? *vector : vector->to(dtype)).contiguous();
  }
  return norm;
}

Tensor normalized_kernel(const Tensor& features, const Tensor& weight, int64_t groups,
                         const OptionalTensor& bias, const Tensor& mean, const Tensor& variance,
                         const OptionalTensor& scale, const OptionalTensor& shift, double eps,
                         const OptionalTensor& residual, bool relu, const Tensor& neighbors,
                         const OptionalTensor& plan) {
  const Tensor matrices = checked_matrices(features, weight, groups, bias, residual, neighbors);
  const FixedNorm norm = checked_norm({mean, variance, scale, shift, eps}, weight);
  const Tensor table = neighbors.contiguous();
  return convolution_normalized_impl(
      features.contiguous(), matrices, table,
      detail::open_plan(plan, convolution_plan_impl, table, features.size(0)),
      detail::contiguous(bias), norm.mean, norm.variance, norm.scale, norm.shift, eps,
      detail::contiguous(residual), relu);
}
using ConvolveNormalized = detail::Operator<"_convolve_normalized", normalized_kernel>;

Tensor backward_input_kernel(const Tensor& grad, const Tensor& weight, int64_t groups,
                             const Tensor& reverse, const OptionalTensor& plan, bool mirrored) {
  const Tensor matrices = detail::grouped_weight(kConvolution, weight, groups);
  check_convolved_rows("grad", grad, weight.size(2), weight);
  check_convolved_table("reverse", reverse, weight);
  const Tensor table = reverse.contiguous();
  return convolution_backward_input_impl(
      grad.contiguous(), matrices, table,
      detail::open_plan(plan, convolution_plan_impl, table, grad.size(0)), mirrored);
}
using ConvolveBackwardInput = detail::Operator<"_convolve_backward_input", backward_input_kernel>;

Tensor backward_weight_kernel(const Tensor& features, const Tensor& grad, int64_t groups,
                              const Tensor& neighbors, const OptionalTensor& pairs) {
  const Argument inputs(kConvolution, "features", features);
  inputs.dims(2).columns(1, kMaxChannels).floating();
  const Tensor table = detail::int32_table(kConvolution, "neighbors", neighbors);
  Argument(kConvolution, "grad", grad)
      .dims(2)
      .columns(1, kMaxChannels)
      .dtype(features.scalar_type())
      .same_rows(Argument(kConvolution, "neighbors", table));
  TORCH_CHECK(groups >= 1 && features.size(1) % groups == 0 && grad.size(1) % groups == 0,
              kConvolution, ": groups must divide ", features.size(1), " and ", grad.size(1),
              " channels, got ", groups);
  return convolution_backward_weight_impl(
      features.contiguous(), grad.contiguous(), table,
      detail::open_plan(pairs, convolution_pairs_impl, table, features.size(0)), groups);
}
using ConvolveBackwardWeight =
    detail::Operator<"_convolve_backward_weight", backward_weight_kernel>;

/// The weight [K, O, G * I] that takes each group's outputs back to its inputs.
Tensor transposed_weight(const Tensor& weight, int64_t groups) {
  return weight.unflatten(2, {groups, -1}).permute({0, 3, 2, 1}).flatten(2);
}

/// The gradient of `rows` rows of features. It is a convolution too, and runs as one whenever it
/// needs a derivative of its own.
Tensor features_gradient(const Tensor& grad, const Tensor& weight, int64_t groups,
                         const ConvolutionTables& tables, const c10::SymInt& rows) {
  ConvolutionTables back{.neighbors = tables.neighbors, .plan = tables.plan, .mirrored = true};
  if (!tables.mirrored) {
    back = {.neighbors = tables.reverse ? *tables.reverse
                                        : detail::reverse_neighbors(tables.neighbors, rows),
            .plan = tables.reverse_plan,
            .reverse = tables.neighbors,
            .reverse_plan = tables.plan};
  }
  if (!needs_derivative(grad, weight)) {
    return ConvolveBackwardInput::call_below_autograd(grad, weight, groups, back.neighbors,
                                                      back.plan, back.mirrored);
  }
  const Tensor matrices = transposed_weight(back.mirrored ? weight.flip(0) : weight, groups);
  return detail::convolve_tables(grad, matrices, groups, {}, back);
}

/// The weight's gradient is bilinear, so its own gradients are the other two products.
struct BackwardWeightGradient : torch::autograd::Function<BackwardWeightGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& grad,
                        int64_t groups, const Tensor& neighbors, const OptionalTensor& pairs) {
    context->save_for_backward({features, grad, neighbors});
    context->saved_data["groups"] = groups;
    return ConvolveBackwardWeight::call_below_autograd(features, grad, groups, neighbors, pairs);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [features, grad, neighbors] = std::tie(saved[0], saved[1], saved[2]);
    const int64_t groups = context->saved_data["groups"].toInt();
    const ConvolutionTables tables{.neighbors = neighbors};
    variable_list result(5);
    if (context->needs_input_grad(0)) {
      result[0] = features_gradient(grad, grads[0], groups, tables, features.sym_size(0));
    }
    if (context->needs_input_grad(1)) {
      result[1] = detail::convolve_tables(features, grads[0], groups, {}, tables);
    }
    return result;
  }
};

struct ConvolveWithBias : torch::autograd::Function<ConvolveWithBias> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& weight,
                        const OptionalTensor& bias, int64_t groups,
                        const ConvolutionTables& tables) {
    const auto& [neighbors, plan, mirrored, reverse, reverse_plan, pairs] = tables;
    // Only the weight's gradient reads the features.
    context->save_for_backward({weight.requires_grad() ? features : Tensor(), weight, neighbors,
                                plan.value_or(Tensor()), reverse.value_or(Tensor()),
                                reverse_plan.value_or(Tensor()), pairs.value_or(Tensor())});
    context->saved_data["groups"] = groups;
    context->saved_data["mirrored"] = mirrored;
    context->saved_data["rows"] = features.sym_size(0);
    context->saved_data["has_bias"] = bias.has_value();
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    return detail::convolve_tables(features, weight, groups, {.bias = bias},
                                   {.neighbors = neighbors, .plan = plan});
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    auto& settings = context->saved_data;
    const int64_t groups = settings["groups"].toInt();
    const variable_list saved = context->get_saved_variables();
    const ConvolutionTables tables{.neighbors = saved[2],
                                   .plan = if_defined(saved[3]),
                                   .mirrored = settings["mirrored"].toBool(),
                                   .reverse = if_defined(saved[4]),
                                   .reverse_plan = if_defined(saved[5]),
                                   .pairs = if_defined(saved[6])};
    const Tensor grad = grads[0].contiguous();
    variable_list result(5);
    if (context->needs_input_grad(0)) {
      result[0] = features_gradient(grad, saved[1], groups, tables, settings["rows"].toSymInt());
    }
    if (context->needs_input_grad(1)) {
      result[1] =
          ConvolveBackwardWeight::call(saved[0], grad, groups, tables.neighbors, tables.pairs);
    }
    if (settings["has_bias"].toBool() && context->needs_input_grad(2)) {
      result[2] = detail::sum_rows(grad);
    }
    return result;
  }
};

/// The residual sum and the ReLU are torch's own here, and so are their gradients.
Tensor with_residual_and_relu(const Tensor& output, const OptionalTensor& residual, bool relu) {
  if (residual) {
    const int64_t channels = output.sym_size(1).guard_int(__FILE__, __LINE__);
    Argument(kConvolution, "residual", *residual)
        .dims(2)
        .columns(channels, channels)
        .dtype(output.scalar_type())
        .same_rows(Argument(kConvolution, "the output", output));
    output.add_(*residual);
  }
  return relu ? output.relu_() : output;
}

struct ConvolveGradient {
  static Tensor apply(const Tensor& features, const Tensor& weight, int64_t groups,
                      const OptionalTensor& bias, const OptionalTensor& residual, bool relu,
                      const Tensor& neighbors, const OptionalTensor& plan, bool mirrored,
                      const OptionalTensor& reverse, const OptionalTensor& reverse_plan,
                      const OptionalTensor& pairs) {
    const ConvolutionTables tables{neighbors, plan, mirrored, reverse, reverse_plan, pairs};
    return with_residual_and_relu(ConvolveWithBias::apply(features, weight, bias, groups, tables),
                                  residual, relu);
  }
};

/// With fixed statistics, batch norm is arithmetic that torch can differentiate.
struct NormalizedInSteps {
  static Tensor apply(const Tensor& features, const Tensor& weight, int64_t groups,
                      const OptionalTensor& bias, const Tensor& mean, const Tensor& variance,
                      const OptionalTensor& scale, const OptionalTensor& shift, double eps,
                      const OptionalTensor& residual, bool relu, const Tensor& neighbors,
                      const OptionalTensor& plan) {
    const Tensor sums = detail::convolve_tables(features, weight, groups, {.bias = bias},
                                                {.neighbors = neighbors, .plan = plan});
    const FixedNorm norm = checked_norm({mean, variance, scale, shift, eps}, weight);
    Tensor rows = widened(sums).sub(norm.mean).mul(widened(norm.variance).add(eps).rsqrt());
    rows = norm.scale ? rows.mul(*norm.scale) : rows;
    rows = norm.shift ? rows.add(*norm.shift) : rows;
    return with_residual_and_relu(rows.to(sums.scalar_type()), residual, relu);
  }
};

}  // namespace

Tensor detail::convolution_plan(const Tensor& table, const c10::SymInt& sources) {
  return ConvolutionPlan::call_below_autograd(table, sources);
}

Tensor detail::convolution_pairs(const Tensor& table, const c10::SymInt& sources) {
  return ConvolutionPairs::call_below_autograd(table, sources);
}

Tensor detail::convolve_tables(const Tensor& features, const Tensor& weight, int64_t groups,
                               const ConvolutionEpilogue& epilogue,
                               const ConvolutionTables& tables) {
  const auto& [bias, norm, residual, relu] = epilogue;
  const auto& [neighbors, plan, mirrored, reverse, reverse_plan, pairs] = tables;
  if (norm) {
    const auto& [mean, variance, scale, shift, eps] = *norm;
    return ConvolveNormalized::call(features, weight, groups, bias, mean, variance, scale, shift,
                                    eps, residual, relu, neighbors, plan);
  }
  // This spares inference a turn through the dispatcher.
  const auto convolve = needs_derivative(features, weight, bias, residual)
                            ? Convolve::call
                            : Convolve::call_below_autograd;
  return convolve(features, weight, groups, bias, residual, relu, neighbors, plan, mirrored,
                  reverse, reverse_plan, pairs);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.convolution");
  ConvolutionPlan::define(library, {"(Tensor table, SymInt sources) -> Tensor"});
  ConvolutionPairs::define(library, {"(Tensor table, SymInt sources) -> Tensor"});
  Convolve::define<ConvolveGradient>(
      library,
      {.signature = "(Tensor features, Tensor weight, int groups, Tensor? bias, Tensor? residual,"
                    " bool relu, Tensor neighbors, Tensor? plan, bool mirrored, Tensor? reverse,"
                    " Tensor? reverse_plan, Tensor? pairs) -> Tensor",
       .lowered = {"features", "weight", "bias", "residual"}});
  ConvolveNormalized::define<NormalizedInSteps>(
      library,
      {.signature = "(Tensor features, Tensor weight, int groups, Tensor? bias, Tensor mean,"
                    " Tensor variance, Tensor? scale, Tensor? shift, float eps, Tensor? residual,"
                    " bool relu, Tensor neighbors, Tensor? plan) -> Tensor",
       .lowered = {"features", "weight", "bias", "residual"}});
  ConvolveBackwardInput::define(library, {"(Tensor grad, Tensor weight, int groups, Tensor reverse,"
                                          " Tensor? plan, bool mirrored) -> Tensor"});
  ConvolveBackwardWeight::define<BackwardWeightGradient>(
      library, {"(Tensor features, Tensor grad, int groups, Tensor neighbors, Tensor? pairs)"
                " -> Tensor"});
}

}  // namespace voxops
