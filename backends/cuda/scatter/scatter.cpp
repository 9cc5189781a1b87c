#include "scatter/scatter.h"

#include "support/tensors.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/ops/segments/segments_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

/// With `minimum`, MAX gives the minimum.
std::tuple<Tensor, Tensor> reduce_voxel_rows(const Tensor& features, const Tensor& point_to_voxel,
                                             const Tensor& order, const Tensor& offsets,
                                             bool crowded, reduce_t reduce, bool with_winners,
                                             bool minimum) {
  Context context;
  const GroupingView groups = view_grouping(point_to_voxel, order, offsets);
  const Tensor output = allocate({groups.voxels, features.size(1)}, features.scalar_type());
  const Tensor winners = with_winners ? allocate(output.sizes(), at::kInt) : Tensor();
  launch_reduce_groups(context,
                       {.features = features.const_data_ptr(),
                        .type = float_type_of(features),
                        .channels = features.size(1),
                        .groups = groups,
                        .crowded = crowded,
                        .reduce = reduce,
                        .minimum = minimum,
                        .output = output.mutable_data_ptr(),
                        .winners = with_winners ? winners.mutable_data_ptr<int32_t>() : nullptr});
  return {output, winners};
}

std::tuple<Tensor, Tensor> reduce_groups(const Tensor& features, const Tensor& point_to_voxel,
                                         const Tensor& order, const Tensor& offsets, bool crowded,
                                         reduce_t reduce, bool with_winners) {
  return reduce_voxel_rows(features, point_to_voxel, order, offsets, crowded, reduce, with_winners,
                           /*minimum=*/false);
}

std::tuple<Tensor, Tensor> min_groups(const Tensor& features, const Tensor& index,
                                      const Tensor& order, const Tensor& offsets,
                                      bool with_winners) {
  return reduce_voxel_rows(features, index, order, offsets, /*crowded=*/true, MAX, with_winners,
                           /*minimum=*/true);
}

Tensor reduce_groups_backward(const Tensor& grad, const Tensor& point_to_voxel,
                              const std::optional<Tensor>& offsets,
                              const std::optional<Tensor>& winners, reduce_t /*reduce*/) {
  Context context;
  Tensor output = allocate({point_to_voxel.size(0), grad.size(1)}, grad.scalar_type());
  launch_route_gradient(context, {.grad = grad.const_data_ptr(),
                                  .type = float_type_of(grad),
                                  .channels = grad.size(1),
                                  .points = rows_of(point_to_voxel),
                                  .voxels = rows_of(grad),
                                  .point_to_voxel = point_to_voxel.const_data_ptr<int32_t>(),
                                  .offsets = offsets ? offsets->const_data_ptr<int32_t>() : nullptr,
                                  .winners = winners ? winners->const_data_ptr<int32_t>() : nullptr,
                                  .output = output.mutable_data_ptr()});
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(reduce_groups_impl, CUDA, reduce_groups);
REGISTER_DEVICE_IMPL(min_groups_impl, CUDA, min_groups);
REGISTER_DEVICE_IMPL(reduce_groups_backward_impl, CUDA, reduce_groups_backward);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, CUDA, point_to_voxel_forward_by_groups);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, CUDA, point_to_voxel_backward_by_groups);

}  // namespace voxops::cuda
