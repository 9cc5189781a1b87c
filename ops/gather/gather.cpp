// The dot product of a gather with a gradient is linear in the features, in the weights and in that
// gradient. The three operators here are its three derivatives, so the gradients of each one are
// the other two.

#include "voxops/ops/gather/gather.h"

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/gather/checked_gather.h"
#include "voxops/ops/segments/group_tables.h"

namespace voxops::gathering {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor gather_kernel(const Tensor& features, const Tensor& rows, const OptionalTensor& weights,
                     bool channels_first) {
  Argument(kGather, "features", features).floating();
  const CheckedGather checked(features.sizes(), rows, weights.has_value(), channels_first);
  return shaped(gather_impl(checked.features(features), checked.rows(),
                            checked.weights(weights, features), channels_first),
                checked.result_shape());
}
using Gather = detail::Operator<"gather", gather_kernel>;

/// `shape` is that of the features. Only the gradients of this operator read the values of `rows`.
Tensor backward_kernel(const Tensor& grad, const Tensor& rows, const OptionalTensor& weights,
                       const Tensor& sources, const Tensor& order, const Tensor& offsets,
                       c10::SymIntArrayRef shape, bool channels_first) {
  const at::IntArrayRef features = C10_AS_INTARRAYREF_SLOW(shape);
  const CheckedGather checked(features, rows, weights.has_value(), channels_first);
  const auto uses = detail::GroupTables{sources, order, offsets}.checked(kGather);
  Argument(kGather, "sources", sources).shape(rows.numel());
  Argument(kGather, "offsets", offsets).shape(checked.all_points() + 1);
  const Tensor of_results = checked.grad(grad);
  return shaped(gather_backward_impl(of_results, checked.weights(weights, grad), uses.index,
                                     uses.order, uses.offsets, checked.points(), channels_first),
                features);
}
using Backward = detail::Operator<"_gather_backward", backward_kernel>;

Tensor weight_gradient_kernel(const Tensor& grad, const Tensor& features, const Tensor& rows,
                              bool channels_first) {
  Argument(kGather, "features", features).floating();
  Argument(kGather, "grad", grad).dtype(features.scalar_type());
  const CheckedGather checked(features.sizes(), rows, /*is_weighted=*/true, channels_first);
  return shaped(gather_weight_gradient_impl(checked.grad(grad), checked.features(features),
                                            checked.rows(), channels_first),
                rows.sizes());
}
using WeightGradient = detail::Operator<"_gather_weight_gradient", weight_gradient_kernel>;

/// Groups the entries of `rows` by the row of `features` that they read.
detail::GroupTables group_uses(const Tensor& features, const Tensor& rows, bool channels_first) {
  const bool is_batch = features.dim() == 3;
  const Tensor with_samples = is_batch ? rows : rows.unsqueeze(0);
  const Tensor index =
      with_samples.dim() == 1 ? with_samples.unsqueeze(1) : with_samples.flatten(1);
  return detail::group_in_samples(index, features.sym_size(channels_first ? -1 : -2));
}

/// `values` if the gradient of `weights` will need them. Otherwise they may be freed or changed.
Tensor kept_for(const OptionalTensor& weights, const Tensor& values) {
  return weights && weights->requires_grad() ? values : Tensor();
}

struct GatherGradient : torch::autograd::Function<GatherGradient> {
  /// The uses are sorted now, since a GPU then does it while the host prepares the backward pass.
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& rows,
                        const OptionalTensor& weights, bool channels_first) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    Tensor result = Gather::call(features, rows, weights, channels_first);
    const detail::GroupTables uses = features.requires_grad()
                                         ? group_uses(features, rows, channels_first)
                                         : detail::GroupTables{};
    context->save_for_backward({kept_for(weights, features), rows, weights.value_or(Tensor()),
                                uses.index, uses.order, uses.offsets});
    context->saved_data["shape"] = features.sym_sizes();
    context->saved_data["channels_first"] = channels_first;
    return result;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [features, rows, weights] = std::tie(saved[0], saved[1], saved[2]);
    const bool channels_first = context->saved_data["channels_first"].toBool();
    variable_list result(4);
    if (context->needs_input_grad(0)) {
      result[0] =
          Backward::call(grads[0], rows, detail::if_defined(weights), saved[3], saved[4], saved[5],
                         context->saved_data["shape"].toSymIntVector(), channels_first);
    }
    if (weights.defined() && context->needs_input_grad(2)) {
      result[2] = WeightGradient::call(grads[0], features, rows, channels_first);
    }
    return result;
  }
};

struct BackwardGradient : torch::autograd::Function<BackwardGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& rows,
                        const OptionalTensor& weights, const Tensor& sources, const Tensor& order,
                        const Tensor& offsets, c10::SymIntArrayRef shape, bool channels_first) {
    context->save_for_backward({kept_for(weights, grad), rows, weights.value_or(Tensor())});
    context->saved_data["channels_first"] = channels_first;
    return Backward::call_below_autograd(grad, rows, weights, sources, order, offsets, shape,
                                         channels_first);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [grad, rows, weights] = std::tie(saved[0], saved[1], saved[2]);
    const bool channels_first = context->saved_data["channels_first"].toBool();
    variable_list result(8);
    if (context->needs_input_grad(0)) {
      result[0] = Gather::call(grads[0], rows, detail::if_defined(weights), channels_first);
    }
    if (weights.defined() && context->needs_input_grad(2)) {
      result[2] = WeightGradient::call(grad, grads[0], rows, channels_first);
    }
    return result;
  }
};

struct WeightGradientGradient : torch::autograd::Function<WeightGradientGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& features,
                        const Tensor& rows, bool channels_first) {
    context->save_for_backward({grad, features, rows});
    context->saved_data["channels_first"] = channels_first;
    return WeightGradient::call_below_autograd(grad, features, rows, channels_first);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [grad, features, rows] = std::tie(saved[0], saved[1], saved[2]);
    const bool channels_first = context->saved_data["channels_first"].toBool();
    variable_list result(4);
    if (context->needs_input_grad(0)) {
      result[0] = Gather::call(features, rows, grads[0], channels_first);
    }
    if (context->needs_input_grad(1)) {
      const detail::GroupTables uses = group_uses(features, rows, channels_first);
      result[1] = Backward::call(grad, rows, grads[0], uses.index, uses.order, uses.offsets,
                                 features.sym_sizes(), channels_first);
    }
    return result;
  }
};

}  // namespace
}  // namespace voxops::gathering

namespace voxops {

at::Tensor gather(const at::Tensor& features, const at::Tensor& rows,
                  const GatherOptions& options) {
  return gathering::Gather::call(features, rows, options.weights, options.channels_first);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.gather");
  gathering::Gather::define<gathering::GatherGradient>(
      library, {"(Tensor features, Tensor rows, Tensor? weights=None, bool channels_first=False) "
                "-> Tensor"});
  gathering::Backward::define<gathering::BackwardGradient>(
      library, {"(Tensor grad, Tensor rows, Tensor? weights, Tensor sources, Tensor order,"
                " Tensor offsets, SymInt[] shape, bool channels_first) -> Tensor"});
  gathering::WeightGradient::define<gathering::WeightGradientGradient>(
      library, {"(Tensor grad, Tensor features, Tensor rows, bool channels_first) -> Tensor"});
}

}  // namespace voxops
