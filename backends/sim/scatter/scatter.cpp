#include "support/sdk_calls.h"
#include "voxops/ops/impls.h"

namespace voxops::sim {
namespace {

using at::Tensor;

std::vector<Tensor> point_to_voxel_forward(const Tensor& feats, const Tensor& coors,
                                           reduce_t reduce_type) {
  Session session;
  const Tensor features = widened(feats);
  const Descriptor features_desc("features", features);
  const Descriptor coords_desc("coords", coors);
  const Tensor workspace = session.workspace(simScatterWorkspaceSize, coords_desc);
  const Tensor reduced = features.new_empty(features.sizes());
  const Tensor voxel_coords = coors.new_empty(coors.sizes());
  const Tensor point_to_voxel = coors.new_empty({coors.size(0)}, at::kInt);
  const Tensor counts = coors.new_empty({coors.size(0)}, at::kInt);
  check(simScatter(session.handle(), sdk_reduction(reduce_type), features_desc.get(),
                   features.const_data_ptr(), coords_desc.get(), coors.const_data_ptr(),
                   workspace.data_ptr(), workspace.nbytes(), reduced.data_ptr(),
                   voxel_coords.data_ptr(), point_to_voxel.data_ptr<int32_t>(),
                   counts.data_ptr<int32_t>(), session.count_slot()),
        "simScatter");
  const int voxels = session.read_count();
  return {trimmed(reduced, voxels).to(feats.scalar_type()), trimmed(voxel_coords, voxels),
          point_to_voxel, trimmed(counts, voxels)};
}

void point_to_voxel_backward(Tensor& grad_feats, const Tensor& grad_reduced_feats,
                             const Tensor& feats, const Tensor& reduced_feats,
                             const Tensor& coors_idx, const Tensor& reduce_count,
                             reduce_t reduce_type) {
  const Session session;
  const Tensor upstream = widened(grad_reduced_feats);
  const Tensor reduced = widened(reduced_feats);
  const Tensor features = widened(feats);
  const Tensor grad = widened(grad_feats);
  const Descriptor voxels_desc("the gradient", upstream);
  const Descriptor features_desc("features", features);
  const Tensor workspace = session.workspace(simScatterBackwardWorkspaceSize, voxels_desc);
  check(simScatterBackward(session.handle(), sdk_reduction(reduce_type), voxels_desc.get(),
                           upstream.const_data_ptr(), reduced.const_data_ptr(), features_desc.get(),
                           features.const_data_ptr(), coors_idx.const_data_ptr<int32_t>(),
                           reduce_count.const_data_ptr<int32_t>(), workspace.data_ptr(),
                           workspace.nbytes(), grad.data_ptr()),
        "simScatterBackward");
  grad_feats.copy_(grad);
}

}  // namespace

REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, PrivateUse1, point_to_voxel_forward);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, PrivateUse1, point_to_voxel_backward);

}  // namespace voxops::sim
