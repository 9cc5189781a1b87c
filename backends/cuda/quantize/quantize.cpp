#include "quantize/quantize.h"

#include "support/distinct_tensors.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  Context context;
  DistinctTensors found(rows);
  launch_distinct_rows(context, words_of(rows), found.allocator());
  return {found.index, found.inverse};
}

std::tuple<Tensor, Tensor, Tensor> quantize_points(const Tensor& points,
                                                   at::ArrayRef<double> voxel_size,
                                                   at::ScalarType coord_dtype) {
  Context context;
  const QuantizeArguments arguments{.points = points.const_data_ptr(),
                                    .type = float_type_of(points),
                                    .count = rows_of(points),
                                    .voxel_size = voxel_size,
                                    .int64_cells = coord_dtype == at::kLong};
  DistinctTensors found(points);
  if (!launch_quantize_points(context, arguments,
                              found.allocator_with_rows(points.size(1), coord_dtype))) {
    fail_point_out_of_range(coord_dtype);
  }
  return {found.rows, found.index, found.inverse};
}

Tensor voxel_labels(const Tensor& labels, const Tensor& index, const Tensor& inverse,
                    int64_t ignore_label) {
  Context context;
  Tensor result = allocate({index.size(0)}, at::kLong);
  launch_voxel_labels(context, {.labels = labels.const_data_ptr<int64_t>(),
                                .index = index.const_data_ptr<int64_t>(),
                                .inverse = inverse.const_data_ptr<int64_t>(),
                                .voxel_labels = result.mutable_data_ptr<int64_t>(),
                                .points = rows_of(labels),
                                .voxels = rows_of(index),
                                .ignore_label = ignore_label});
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(unique_rows_impl, CUDA, unique_rows);
REGISTER_DEVICE_IMPL(quantize_points_impl, CUDA, quantize_points);
REGISTER_DEVICE_IMPL(voxel_labels_impl, CUDA, voxel_labels);

}  // namespace voxops::cuda
