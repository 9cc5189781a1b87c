#include "voxops/ops/pool/pool_windows.h"

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/coordinates/neighbor_tables.h"
#include "voxops/ops/pool/pool_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using Outputs = std::tuple<Tensor, Tensor, Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kPool = "pool";

/// The winners are empty unless this is a maximum whose gradient `reverse` announces.
Outputs pool_kernel(const Tensor& features, const Tensor& neighbors, const OptionalTensor& reverse,
                    std::string_view reduce) {
  const reduce_t reduction = parse_reduction(kPool, "reduce", reduce);
  Argument(kPool, "features", features).dims(2).floating();
  Argument(kPool, "neighbors", neighbors).dims(2).columns(0, INT32_MAX).dtype(at::kInt);
  if (reverse) {
    Argument(kPool, "reverse", *reverse).shape({features.size(0), neighbors.size(1)});
  }
  const bool with_winners = reduction == MAX && reverse;
  auto [output, counts, winners] =
      pool_forward_impl(features.contiguous(), neighbors.contiguous(), reduction, with_winners);
  return {output, counts, with_winners ? winners : counts.new_empty({0, features.size(1)})};
}
using PoolWindows = detail::Operator<"_pool", pool_kernel>;

Tensor pool_backward_kernel(const Tensor& grad, const Tensor& reverse, const Tensor& counts,
                            const Tensor& winners, std::string_view reduce) {
  const reduce_t reduction = parse_reduction(kPool, "reduce", reduce);
  Argument(kPool, "grad", grad).dims(2).floating();
  Argument(kPool, "reverse", reverse).dims(2).columns(0, INT32_MAX).dtype(at::kInt);
  Argument(kPool, "counts", counts).dtype(at::kInt).shape({grad.size(0)});
  if (reduction == MAX) {
    Argument(kPool, "winners", winners).dtype(at::kInt).shape(grad.sizes());
  }
  return pool_backward_impl(grad.contiguous(), reverse.contiguous(),
                            reduction == MEAN ? OptionalTensor(counts.contiguous()) : std::nullopt,
                            reduction == MAX ? OptionalTensor(winners.contiguous()) : std::nullopt);
}
using PoolWindowsBackward = detail::Operator<"_pool_backward", pool_backward_kernel>;

struct PoolWindowsGradient : torch::autograd::Function<PoolWindowsGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& features,
                               const Tensor& neighbors, const OptionalTensor& reverse,
                               std::string_view reduce) {
    const Tensor table =
        reverse ? *reverse : detail::reverse_neighbors(neighbors, features.sym_size(0));
    auto [output, counts, winners] =
        PoolWindows::call_below_autograd(features, neighbors, table, reduce);
    context->save_for_backward({table, counts, winners});
    context->saved_data["reduce"] = std::string(reduce);
    context->set_materialize_grads(false);
    return {output, counts, reverse ? winners : winners.new_empty_symint({0, winners.sym_size(1)})};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    variable_list result(4);
    if (grads[0].defined()) {
      result[0] = PoolWindowsBackward::call(grads[0], saved[0], saved[1], saved[2],
                                            context->saved_data["reduce"].toStringView());
    }
    return result;
  }
};

/// The gradient is linear, and its adjoint is the pooling itself with the winners held fixed.
struct PoolBackwardGradient : torch::autograd::Function<PoolBackwardGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& reverse,
                        const Tensor& counts, const Tensor& winners, std::string_view reduce) {
    context->save_for_backward({reverse, counts, winners});
    context->saved_data["reduce"] = std::string(reduce);
    return PoolWindowsBackward::call_below_autograd(grad, reverse, counts, winners, reduce);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [reverse, counts, winners] = std::tie(saved[0], saved[1], saved[2]);
    const std::string_view reduce = context->saved_data["reduce"].toStringView();
    const Tensor neighbors = detail::reverse_neighbors(reverse, counts.sym_size(0));
    variable_list result(5);
    if (reduce == "max") {
      // A winner is a column of the table. Counting rows from 1 turns an empty window's 0 into a
      // gap.
      const Tensor rows = detail::gather_winners(neighbors.t().add(1), winners.t()).t().sub(1);
      result[0] = detail::gather_winners(grads[0], rows);
    } else {
      result[0] = std::get<0>(PoolWindows::call(grads[0], neighbors, reverse, reduce));
    }
    return result;
  }
};

}  // namespace

std::tuple<Tensor, Tensor> detail::pool_windows(const Tensor& features, const Tensor& neighbors,
                                                c10::function_ref<Tensor()> reverse,
                                                std::string_view reduce) {
  const OptionalTensor table =
      needs_derivative(features) ? OptionalTensor(reverse()) : std::nullopt;
  auto [output, counts, winners] = PoolWindows::call(features, neighbors, table, reduce);
  return {output, counts};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.pool");
  PoolWindows::define<PoolWindowsGradient>(
      library, {"(Tensor features, Tensor neighbors, Tensor? reverse, str reduce)"
                " -> (Tensor output, Tensor counts, Tensor winners)"});
  PoolWindowsBackward::define<PoolBackwardGradient>(
      library, {"(Tensor grad, Tensor reverse, Tensor counts, Tensor winners,"
                " str reduce) -> Tensor"});
}

}  // namespace voxops
