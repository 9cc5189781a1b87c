// The operators that reduce features over a grouping.

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/gather/gather.h"
#include "voxops/ops/scatter/scatter.h"
#include "voxops/ops/segments/group_tables.h"
#include "voxops/ops/segments/segments.h"
#include "voxops/ops/segments/segments_impl.h"

namespace voxops::segments {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kReduce = "reduce_by_index";
constexpr const char* kBevPool = "bev_pool";

/// Contiguous features with a row for each entry of the grouping's `index`, which users call
/// `name`.
Tensor checked_features(const char* op, const Tensor& features, const char* name,
                        const Tensor& index) {
  const Argument rows(op, name, index);
  Argument(op, "features", features).dims(2).floating().same_rows(rows).same_device(rows);
  return features.contiguous();
}

bool has_winners(std::string_view reduce) {
  return reduce == "min" || reduce == "max";
}

/// Without `with_winners`, the second result is empty.
std::tuple<Tensor, Tensor> reduce_kernel(const Tensor& features, const Tensor& index,
                                         const Tensor& order, const Tensor& offsets,
                                         std::string_view reduce, bool with_winners) {
  TORCH_CHECK(has_winners(reduce) || reduce == "sum" || reduce == "mean", kReduce,
              ": reduce must be 'sum', 'mean', 'min' or 'max', got '", reduce, "'");
  TORCH_CHECK(has_winners(reduce) || !with_winners, kReduce,
              ": reduce must be 'min' or 'max' to have winners, got '", reduce, "'");
  const auto tables = detail::GroupTables{index, order, offsets}.checked(kReduce);
  const Tensor rows = checked_features(kReduce, features, "index", index);
  auto [reduced, winners] =
      reduce == "min"
          ? min_groups_impl(rows, tables.index, tables.order, tables.offsets, with_winners)
          : reduce_groups_impl(rows, tables.index, tables.order, tables.offsets, /*crowded=*/true,
                               parse_reduction(kReduce, "reduce", reduce), with_winners);
  return {std::move(reduced), with_winners ? std::move(winners) : index.new_empty({0})};
}
using Reduce = detail::Operator<"_reduce_by_index", reduce_kernel>;

struct ReduceGradient : torch::autograd::Function<ReduceGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& features,
                               const Tensor& index, const Tensor& order, const Tensor& offsets,
                               std::string_view reduce, bool with_winners) {
    const bool needs_winners = with_winners || has_winners(reduce);
    const auto [reduced, winners] =
        Reduce::call_below_autograd(features, index, order, offsets, reduce, needs_winners);
    context->save_for_backward({index, offsets, winners});
    // Once the winners are known, a minimum has the gradient of a maximum.
    context->saved_data["reduce"] = std::string(needs_winners ? "max" : reduce);
    context->set_materialize_grads(false);
    return {reduced, with_winners == needs_winners ? winners : winners.new_empty({0})};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(6);
    if (grads[0].defined()) {
      const variable_list saved = context->get_saved_variables();
      const std::string_view reduce = context->saved_data["reduce"].toStringView();
      const auto winners = has_winners(reduce) ? std::optional(saved[2]) : std::nullopt;
      result[0] = detail::reduction_gradient(grads[0], saved[0], saved[1], winners, reduce);
    }
    return result;
  }
};

Tensor bev_pool_kernel(const Tensor& features, const Tensor& index, const Tensor& order,
                       const Tensor& offsets, c10::SymIntArrayRef canvas) {
  const at::IntArrayRef shape = C10_AS_INTARRAYREF_SLOW(canvas);
  const int64_t cells = detail::checked_cell_count(kBevPool, "shape", shape);
  const auto tables = detail::GroupTables{index, order, offsets}.checked(kBevPool);
  TORCH_CHECK(shape.size() >= 2 && cells == tables.groups(), kBevPool,
              ": shape must be (B, *grid) with the grouping's ", tables.groups(), " cells, got ",
              shape);
  const Tensor sums =
      bev_pool_impl(checked_features(kBevPool, features, "cells", index), tables.index,
                    tables.order, tables.offsets, shape[0], c10::multiply_integers(shape.slice(1)));
  at::DimVector with_channels(shape);
  with_channels.insert(with_channels.begin() + 1, features.size(1));
  return sums.view(with_channels);
}
using BevPool = detail::Operator<"_bev_pool", bev_pool_kernel>;

struct BevPoolGradient : torch::autograd::Function<BevPoolGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& index,
                        const Tensor& order, const Tensor& offsets, c10::SymIntArrayRef shape) {
    context->save_for_backward({index});
    return BevPool::call_below_autograd(features, index, order, offsets, shape);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(5);
    result[0] = gather(grads[0].movedim(1, -1).flatten(0, -2), context->get_saved_variables()[0]);
    return result;
  }
};

}  // namespace
}  // namespace voxops::segments

namespace voxops {

Reduced reduce_by_index(const at::Tensor& features, const Grouping& groups, std::string_view reduce,
                        bool with_winners) {
  const auto [reduced, winners] = segments::Reduce::call(
      features, groups.point_to_voxel(), groups.order(), groups.offsets(), reduce, with_winners);
  return {.features = reduced, .winners = with_winners ? winners : at::Tensor()};
}

at::Tensor bev_pool(const at::Tensor& features, const Grouping& cells, c10::SymIntArrayRef shape) {
  return segments::BevPool::call(features, cells.point_to_voxel(), cells.order(), cells.offsets(),
                                 shape);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.segments");
  segments::Reduce::define<segments::ReduceGradient>(
      library, {"(Tensor features, Tensor index, Tensor order, Tensor offsets, str reduce,"
                " bool with_winners) -> (Tensor reduced, Tensor winners)"});
  segments::BevPool::define<segments::BevPoolGradient>(
      library,
      {"(Tensor features, Tensor index, Tensor order, Tensor offsets, SymInt[] shape) -> Tensor"});
}

}  // namespace voxops
