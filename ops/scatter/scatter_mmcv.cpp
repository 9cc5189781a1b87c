#include "voxops/ops/scatter/scatter_mmcv.h"

#include <c10/core/GradMode.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/output_buffer.h"
#include "voxops/ops/scatter/scatter_impl.h"

namespace voxops::mmcv {

using at::Tensor;

std::vector<Tensor> dynamic_point_to_voxel_forward(const Tensor& feats, const Tensor& coors,
                                                   const std::string& reduce_type) {
  constexpr const char* kOp = "dynamic_point_to_voxel_forward";
  const reduce_t reduce = parse_reduction(kOp, "reduce_type", reduce_type);
  const Argument cells(kOp, "coors", coors);
  cells.dims(2).columns(1, kMaxColumns).index();
  Argument(kOp, "feats", feats).dims(2).floating().same_rows(cells).same_device(cells);
  const c10::NoGradGuard no_grad;
  return dynamic_point_to_voxel_forward_impl(feats.contiguous(), coors.contiguous(), reduce);
}

void dynamic_point_to_voxel_backward(const Tensor& grad_feats, const Tensor& grad_reduced_feats,
                                     const Tensor& feats, const Tensor& reduced_feats,
                                     const Tensor& coors_idx, const Tensor& reduce_count,
                                     const std::string& reduce_type) {
  constexpr const char* kOp = "dynamic_point_to_voxel_backward";
  const reduce_t reduce = parse_reduction(kOp, "reduce_type", reduce_type);
  const Argument points(kOp, "feats", feats);
  points.dims(2).floating();
  const at::ScalarType dtype = feats.scalar_type();
  Argument(kOp, "reduce_count", reduce_count).dims(1).index().same_device(points);
  const int64_t voxels = reduce_count.size(0);
  const auto check_features = [&](const char* name, const Tensor& tensor, int64_t rows) {
    Argument(kOp, name, tensor).shape({rows, feats.size(1)}).dtype(dtype).same_device(points);
  };
  check_features("grad_feats", grad_feats, feats.size(0));
  check_features("grad_reduced_feats", grad_reduced_feats, voxels);
  check_features("reduced_feats", reduced_feats, voxels);
  const Argument map(kOp, "coors_idx", coors_idx);
  map.dims(1).index().same_rows(points).same_device(points).values_in(-1, voxels);

  const c10::NoGradGuard no_grad;
  fill_buffer(grad_feats, dtype, [&](Tensor& buffer) {
    dynamic_point_to_voxel_backward_impl(
        buffer, grad_reduced_feats.contiguous(), feats.contiguous(), reduced_feats.contiguous(),
        coors_idx.to(at::kInt).contiguous(), reduce_count.to(at::kInt).contiguous(), reduce);
  });
}

}  // namespace voxops::mmcv
