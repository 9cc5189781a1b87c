// Voxel features back onto points. It is the gradient of a sum, and its gradient is that sum.

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/scatter/scatter.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

Tensor spread_kernel(const Tensor& features, const Tensor& point_to_voxel, const Tensor& /*order*/,
                     const Tensor& offsets, bool /*crowded*/) {
  Argument("spread", "features", features).dims(2).floating();
  Argument("spread", "point_to_voxel", point_to_voxel).dims(1).dtype(at::kInt);
  Argument("spread", "offsets", offsets).shape({features.size(0) + 1});
  return reduce_groups_backward_impl(features.contiguous(), point_to_voxel.contiguous(), {}, {},
                                     SUM);
}
using SpreadGroups = detail::Operator<"_spread_groups", spread_kernel>;

struct SpreadGroupsGradient : torch::autograd::Function<SpreadGroupsGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features,
                        const Tensor& point_to_voxel, const Tensor& order, const Tensor& offsets,
                        bool crowded) {
    context->save_for_backward({point_to_voxel, order, offsets});
    context->saved_data["crowded"] = crowded;
    return SpreadGroups::call_below_autograd(features, point_to_voxel, order, offsets, crowded);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const variable_list saved = context->get_saved_variables();
    const Grouping grouping(Grouping::Trusted{}, Tensor(), saved[0], saved[1], saved[2],
                            context->saved_data["crowded"].toBool());
    variable_list result(5);
    result[0] = dynamic_scatter(grads[0], grouping, "sum");
    return result;
  }
};

}  // namespace

Tensor detail::spread(const Tensor& features, const Grouping& grouping) {
  return SpreadGroups::call(features, grouping.point_to_voxel(), grouping.order(),
                            grouping.offsets(), grouping.crowded());
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.scatter");
  SpreadGroups::define<SpreadGroupsGradient>(
      library, {"(Tensor features, Tensor point_to_voxel, Tensor order,"
                " Tensor offsets, bool crowded) -> Tensor"});
}

}  // namespace voxops
