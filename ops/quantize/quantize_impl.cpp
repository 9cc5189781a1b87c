#include "voxops/ops/quantize/quantize_impl.h"

#include <ATen/ops/tensor.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/gather.h"

namespace voxops {
namespace {

std::tuple<at::Tensor, at::Tensor, at::Tensor> default_quantize_points(
    const at::Tensor& points, at::ArrayRef<double> voxel_size, at::ScalarType coord_dtype) {
  const at::ScalarType real = points.scalar_type() == at::kDouble ? at::kDouble : at::kFloat;
  const at::Tensor cells =
      points.to(real).div(at::tensor(voxel_size).to(points.device(), real)).floor();
  const double end = coord_dtype == at::kInt ? 0x1p31 : 0x1p63;
  if (!cells.ge(-end).logical_and(cells.lt(end)).all().item<bool>()) {
    fail_point_out_of_range(coord_dtype);
  }
  const at::Tensor rows = cells.to(coord_dtype);
  auto [index, inverse] = unique_rows_impl(rows);
  return {rows.index_select(0, index), index, inverse};
}

at::Tensor default_voxel_labels(const at::Tensor& labels, const at::Tensor& index,
                                const at::Tensor& inverse, int64_t ignore_label) {
  const int64_t voxels = index.size(0);
  const at::Tensor first = gather_rows(labels, index, ignore_label);
  const at::Tensor agrees = gather_rows(first, inverse, 0).eq(labels);
  const at::Tensor disputed = gaps_to_end(inverse, voxels).masked_fill(agrees, voxels);
  const at::Tensor ignored = agrees.new_zeros({voxels + 1}).index_fill_(0, disputed, true);
  return first.masked_fill(ignored.narrow(0, 0, voxels), ignore_label);
}

}  // namespace

VOXOPS_DEFINE_IMPL(unique_rows_impl);
VOXOPS_DEFINE_IMPL(quantize_points_impl, default_quantize_points);
VOXOPS_DEFINE_IMPL(voxel_labels_impl, default_voxel_labels);

void fail_point_out_of_range(at::ScalarType coord_dtype) {
  C10_THROW_ERROR(Error, c10::str("quantize: points must be finite, and points / voxel_size must ",
                                  "fit in ", name_of(coord_dtype)));
}

}  // namespace voxops
