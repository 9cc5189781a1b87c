#include "quantize/quantize.h"

#include "support/tensors.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;

/// The outputs of a search for distinct rows, allocated once their number is known.
struct Distinct {
  Tensor inverse;
  Tensor index{};
  Tensor rows{};

  explicit Distinct(const Tensor& input) : inverse(allocate({input.size(0)}, at::kLong)) {}

  /// With no `columns`, the rows themselves are not wanted.
  AllocateUnique allocator(int64_t columns = 0, at::ScalarType dtype = at::kInt) {
    return [=, this](int count) {
      index = allocate({count}, at::kLong);
      rows = columns > 0 ? allocate({count, columns}, dtype) : Tensor();
      return UniqueOutputs{.index = index.mutable_data_ptr<int64_t>(),
                           .inverse = inverse.mutable_data_ptr<int64_t>(),
                           .rows = columns > 0 ? rows.mutable_data_ptr() : nullptr};
    };
  }
};

std::tuple<Tensor, Tensor> unique_rows(const Tensor& rows) {
  Context context;
  Distinct found(rows);
  launch_unique_rows(context, rows.const_data_ptr(), rows_of(rows),
                     rows.size(1) * rows.element_size() / 4, found.allocator());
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
  Distinct found(points);
  if (!launch_quantize_points(context, arguments, found.allocator(points.size(1), coord_dtype))) {
    fail_point_out_of_range(coord_dtype);
  }
  return {found.rows, found.index, found.inverse};
}

std::tuple<Tensor, Tensor, Tensor> distinct_coordinates(const Tensor& coords) {
  Context context;
  Distinct found(coords);
  launch_unique_rows(context, coords.const_data_ptr(), rows_of(coords), coords.size(1),
                     found.allocator(coords.size(1)));
  return {found.rows, found.index, found.inverse};
}

std::tuple<Tensor, Tensor> coarsen(const Tensor& coords, at::IntArrayRef stride) {
  Context context;
  Distinct found(coords);
  if (!launch_coarsen(context, coords.const_data_ptr<int32_t>(), rows_of(coords),
                      ColumnSteps::from(stride), found.allocator(coords.size(1)))) {
    fail_coordinate_overflow();
  }
  return {found.rows, found.inverse};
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
REGISTER_DEVICE_IMPL(distinct_coordinates_impl, CUDA, distinct_coordinates);
REGISTER_DEVICE_IMPL(coarsen_impl, CUDA, coarsen);
REGISTER_DEVICE_IMPL(voxel_labels_impl, CUDA, voxel_labels);

}  // namespace voxops::cuda
