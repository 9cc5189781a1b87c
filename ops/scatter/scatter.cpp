#include "voxops/ops/scatter/scatter.h"

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kScatter = "dynamic_scatter";

std::tuple<Tensor, Tensor> checked_reduce(const Tensor& features, const Tensor& point_to_voxel,
                                          const Tensor& order, const Tensor& offsets, bool crowded,
                                          reduce_t reduce, bool with_winners) {
  const Argument points(kScatter, "the grouping's point_to_voxel", point_to_voxel);
  points.dims(1).dtype(at::kInt);
  Argument(kScatter, "features", features).dims(2).floating().same_rows(points).same_device(points);
  Argument(kScatter, "order", order).dims(1).dtype(at::kInt).same_rows(points);
  Argument(kScatter, "offsets", offsets).dims(1).dtype(at::kInt);
  TORCH_CHECK(offsets.size(0) > 0, kScatter, ": offsets must not be empty");
  return reduce_groups_impl(features.contiguous(), point_to_voxel.contiguous(), order.contiguous(),
                            offsets.contiguous(), crowded, reduce, with_winners);
}

Tensor reduce_groups_kernel(const Tensor& features, const Tensor& point_to_voxel,
                            const Tensor& order, const Tensor& offsets, bool crowded,
                            std::string_view reduce) {
  return std::get<0>(checked_reduce(features, point_to_voxel, order, offsets, crowded,
                                    parse_reduction(kScatter, "reduce", reduce), false));
}
using ReduceGroups = detail::Operator<"_reduce_groups", reduce_groups_kernel>;

std::tuple<Tensor, Tensor> max_groups_kernel(const Tensor& features, const Tensor& point_to_voxel,
                                             const Tensor& order, const Tensor& offsets,
                                             bool crowded) {
  return checked_reduce(features, point_to_voxel, order, offsets, crowded, MAX, true);
}
using MaxGroups = detail::Operator<"_max_groups", max_groups_kernel>;

Tensor reduce_groups_backward_kernel(const Tensor& grad, const Tensor& point_to_voxel,
                                     const Tensor& offsets, const OptionalTensor& winners,
                                     std::string_view reduce) {
  const reduce_t reduction = parse_reduction(kScatter, "reduce", reduce);
  Argument(kScatter, "grad", grad).dims(2).floating();
  Argument(kScatter, "point_to_voxel", point_to_voxel).dims(1).dtype(at::kInt);
  Argument(kScatter, "offsets", offsets).dtype(at::kInt).shape({grad.size(0) + 1});
  OptionalTensor used_offsets;
  OptionalTensor used_winners;
  if (reduction == MEAN) {
    used_offsets = offsets.contiguous();
  } else if (reduction == MAX) {
    const Tensor given = winners.value_or(Tensor());
    Argument(kScatter, "winners", given).dtype(at::kInt).shape(grad.sizes());
    used_winners = given.contiguous();
  }
  return reduce_groups_backward_impl(grad.contiguous(), point_to_voxel.contiguous(), used_offsets,
                                     used_winners, reduction);
}
using ReduceGroupsBackward =
    detail::Operator<"_reduce_groups_backward", reduce_groups_backward_kernel>;

struct ReduceGroupsGradient : torch::autograd::Function<ReduceGroupsGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features,
                        const Tensor& point_to_voxel, const Tensor& order, const Tensor& offsets,
                        bool crowded, std::string_view reduce) {
    const at::AutoDispatchBelowADInplaceOrView below_autograd;
    Tensor result;
    Tensor winners;
    if (reduce == "max") {
      std::tie(result, winners) =
          MaxGroups::call(features, point_to_voxel, order, offsets, crowded);
    } else {
      result = ReduceGroups::call(features, point_to_voxel, order, offsets, crowded, reduce);
    }
    context->save_for_backward({point_to_voxel, offsets, winners});
    context->saved_data["reduce"] = std::string(reduce);
    return result;
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const OptionalTensor winners = detail::if_defined(saved[2]);
    variable_list result(6);
    result[0] = ReduceGroupsBackward::call(grads[0], saved[0], saved[1], winners,
                                           context->saved_data["reduce"].toStringView());
    return result;
  }
};

/// The gradient is linear, and its adjoint is the reduction itself with the winners held fixed.
struct ReduceBackwardGradient : torch::autograd::Function<ReduceBackwardGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& point_to_voxel,
                        const Tensor& offsets, const OptionalTensor& winners,
                        std::string_view reduce) {
    context->save_for_backward({point_to_voxel, offsets, winners.value_or(Tensor())});
    context->saved_data["reduce"] = std::string(reduce);
    return ReduceGroupsBackward::call_below_autograd(grad, point_to_voxel, offsets, winners,
                                                     reduce);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const auto& [point_to_voxel, offsets, winners] = std::tie(saved[0], saved[1], saved[2]);
    const std::string_view reduce = context->saved_data["reduce"].toStringView();
    variable_list result(5);
    if (reduce == "max") {
      result[0] = detail::gather_winners(grads[0], winners);
    } else {
      const Tensor row_for_each_voxel = offsets.slice(0, 1);
      const Grouping grouping = detail::group_by_index(row_for_each_voxel, point_to_voxel);
      result[0] = dynamic_scatter(grads[0], grouping, reduce);
    }
    return result;
  }
};

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> dynamic_scatter_kernel(const Tensor& features,
                                                                          const Tensor& coords,
                                                                          std::string_view reduce) {
  const Argument cells(kScatter, "coords", coords);
  cells.dims(2).columns(1, kMaxColumns).index();
  Argument(kScatter, "features", features).dims(2).floating().same_rows(cells).same_device(cells);
  const Grouping grouping = group_points(coords);
  return {dynamic_scatter(features, grouping, reduce), grouping.coords(), grouping.point_to_voxel(),
          grouping.order(), grouping.offsets()};
}
using DynamicScatter = detail::Operator<"dynamic_scatter", dynamic_scatter_kernel>;

}  // namespace

Scattered dynamic_scatter(const Tensor& features, const Tensor& coords, std::string_view reduce) {
  auto [voxel_features, voxel_coords, point_to_voxel, order, offsets] =
      DynamicScatter::call(features, coords, reduce);
  return {.features = voxel_features,
          .coords = voxel_coords,
          .grouping = {Grouping::Trusted{}, voxel_coords, point_to_voxel, order, offsets}};
}

Tensor dynamic_scatter(const Tensor& features, const Grouping& grouping, std::string_view reduce) {
  return ReduceGroups::call(features, grouping.point_to_voxel(), grouping.order(),
                            grouping.offsets(), grouping.crowded(), reduce);
}

Tensor detail::reduction_gradient(const Tensor& grad, const Tensor& point_to_voxel,
                                  const Tensor& offsets, const OptionalTensor& winners,
                                  std::string_view reduce) {
  return ReduceGroupsBackward::call(grad, point_to_voxel, offsets, winners, reduce);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.scatter");
  ReduceGroups::define<ReduceGroupsGradient>(
      library, {"(Tensor features, Tensor point_to_voxel, Tensor order,"
                " Tensor offsets, bool crowded, str reduce) -> Tensor"});
  MaxGroups::define(library, {"(Tensor features, Tensor point_to_voxel, Tensor order,"
                              " Tensor offsets, bool crowded) -> (Tensor maxima, Tensor winners)"});
  ReduceGroupsBackward::define<ReduceBackwardGradient>(
      library, {"(Tensor grad, Tensor point_to_voxel, Tensor offsets,"
                " Tensor? winners, str reduce) -> Tensor"});
  DynamicScatter::define_composite(
      library, {"(Tensor features, Tensor coords, str reduce='mean')"
                " -> (Tensor voxel_features, Tensor voxel_coords, Tensor point_to_voxel,"
                " Tensor order, Tensor offsets)"});
}

}  // namespace voxops
