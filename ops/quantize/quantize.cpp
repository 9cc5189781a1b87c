#include "voxops/ops/quantize/quantize.h"

#include <ATen/Dispatch.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

std::tuple<Tensor, Tensor> unique_rows_kernel(const Tensor& rows) {
  Argument("unique_rows", "rows", rows).dims(2).columns(1).index();
  return unique_rows_impl(rows.contiguous());
}
using FindUniqueRows = detail::Operator<"unique_rows", unique_rows_kernel>;

std::vector<double> size_per_axis(at::ArrayRef<double> voxel_size, const Tensor& points) {
  const auto axes = static_cast<size_t>(points.size(1));
  TORCH_CHECK(voxel_size.size() == 1 || voxel_size.size() == axes,
              "quantize: voxel_size must hold 1 or ", axes, " values, got ", voxel_size);
  const bool divides_in_float = points.is_floating_point() && points.scalar_type() != at::kDouble;
  for (const double size : voxel_size) {
    const double used = divides_in_float ? static_cast<float>(size) : size;
    TORCH_CHECK(used > 0 && std::isfinite(used),
                "quantize: voxel_size must be positive and finite, got ", voxel_size);
  }
  return voxel_size.size() == axes ? voxel_size.vec() : std::vector<double>(axes, voxel_size[0]);
}

/// Whole sizes divide in integers, so that no coordinate is rounded on its way through a float.
std::tuple<Tensor, Tensor, Tensor> quantize_integers(Tensor rows, std::vector<double> sizes,
                                                     at::ScalarType coord_dtype) {
  const auto is_whole = [](double size) { return size == std::floor(size) && size < 0x1p31; };
  const auto is_one = [](double size) { return size == 1; };
  if (std::ranges::all_of(sizes, is_whole) && !std::ranges::all_of(sizes, is_one)) {
    const Tensor steps = at::tensor(sizes).to(rows.scalar_type());
    rows = rows.div(steps.to(rows.options(), /*non_blocking=*/true), "floor");
    std::ranges::fill(sizes, 1.0);
  }
  const bool narrows = rows.scalar_type() == at::kLong && coord_dtype == at::kInt;
  if (narrows || !std::ranges::all_of(sizes, is_one)) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        detail::has_float64(rows.device()), "quantize: integer points need float64 for a ",
        "fractional voxel_size or a narrower coord_dtype, and ", rows.device(), " has none");
    return quantize_points_impl(rows.to(at::kDouble), sizes, coord_dtype);
  }
  auto [index, inverse] = unique_rows_impl(rows);
  return {rows.index_select(0, index).to(coord_dtype), index, inverse};
}

std::tuple<Tensor, Tensor, Tensor> quantize_points_kernel(const Tensor& points,
                                                          at::ArrayRef<double> voxel_size,
                                                          bool as_int64) {
  const Argument argument("quantize", "points", points);
  argument.dims(2).columns(1, kMaxColumns);
  const at::ScalarType coord_dtype = as_int64 ? at::kLong : at::kInt;
  std::vector<double> sizes = size_per_axis(voxel_size, points);
  if (at::isIntegralType(points.scalar_type(), /*includeBool=*/false)) {
    TORCH_CHECK(points.scalar_type() != at::kUInt64, "quantize: points must not be uint64");
    const at::ScalarType wide = points.element_size() < 4 ? at::kInt : at::kLong;
    const Tensor rows = is_index(points.scalar_type()) ? points : points.to(wide);
    return quantize_integers(rows.contiguous(), std::move(sizes), coord_dtype);
  }
  argument.floating();
  return quantize_points_impl(points.contiguous(), sizes, coord_dtype);
}
using QuantizePoints = detail::Operator<"_quantize_points", quantize_points_kernel>;

bool can_hold(at::ScalarType dtype, int64_t value) {
  return AT_DISPATCH_INTEGRAL_TYPES(dtype, "quantize: labels", [&] {
    return value >= std::numeric_limits<scalar_t>::min() &&
           value <= std::numeric_limits<scalar_t>::max();
  });
}

Tensor voxel_labels_kernel(const Tensor& labels, const Tensor& index, const Tensor& inverse,
                           int64_t ignore_label) {
  const Argument per_point("quantize", "labels", labels);
  per_point.dims(1);
  Argument("quantize", "index", index).dims(1).dtype(at::kLong);
  Argument("quantize", "inverse", inverse).dims(1).dtype(at::kLong).same_rows(per_point);
  const at::ScalarType dtype = labels.scalar_type();
  TORCH_CHECK(at::isIntegralType(dtype, /*includeBool=*/false) &&
                  (at::isSignedType(dtype) || dtype == at::kByte),
              "quantize: labels must be signed integers or uint8, got ", name_of(dtype));
  TORCH_CHECK(can_hold(dtype, ignore_label), "quantize: ignore_label must fit the ", name_of(dtype),
              " of labels, got ", ignore_label);
  return voxel_labels_impl(labels.to(at::kLong).contiguous(), index.contiguous(),
                           inverse.contiguous(), ignore_label)
      .to(dtype);
}
using VoxelLabels = detail::Operator<"_voxel_labels", voxel_labels_kernel>;

std::tuple<OptionalTensor, OptionalTensor, Tensor, Tensor, Tensor> quantize_kernel(
    const Tensor& points, at::ArrayRef<double> voxel_size, const OptionalTensor& features,
    const OptionalTensor& labels, std::string_view reduce, int64_t ignore_label,
    std::optional<at::ScalarType> coord_dtype) {
  const Argument positions("quantize", "points", points);
  positions.dims(2);
  TORCH_CHECK(reduce == "first" || reduce == "sum" || reduce == "mean" || reduce == "max",
              "quantize: reduce must be 'first', 'sum', 'mean' or 'max', got '", reduce, "'");
  if (features) {
    const Argument argument("quantize", "features", *features);
    argument.same_rows(positions).same_device(positions);
    if (reduce != "first") {
      argument.dims(2).floating();
    }
  }
  if (labels) {
    Argument("quantize", "labels", *labels).dims(1).same_rows(positions).same_device(positions);
  }

  const at::ScalarType natural = points.scalar_type() == at::kLong ? at::kLong : at::kInt;
  const at::ScalarType dtype = coord_dtype.value_or(natural);
  TORCH_CHECK(is_index(dtype), "quantize: coord_dtype must be int32 or int64, got ",
              name_of(dtype));
  auto [coords, index, inverse] = QuantizePoints::call(points, voxel_size, dtype == at::kLong);
  OptionalTensor voxel_features;
  if (features && reduce == "first") {
    voxel_features = features->index_select(0, index);
  } else if (features) {
    voxel_features = dynamic_scatter(*features, detail::group_by_index(coords, inverse), reduce);
  }
  OptionalTensor voxel_labels;
  if (labels) {
    voxel_labels = VoxelLabels::call(*labels, index, inverse, ignore_label);
  }
  return {voxel_features, voxel_labels, coords, index, inverse};
}
using Quantize = detail::Operator<"quantize", quantize_kernel>;

}  // namespace

UniqueRows unique_rows(const Tensor& rows) {
  return std::make_from_tuple<UniqueRows>(FindUniqueRows::call(rows));
}

Quantized quantize(const Tensor& points, at::ArrayRef<double> voxel_size,
                   const QuantizeOptions& options) {
  auto [features, labels, coords, index, inverse] =
      Quantize::call(points, voxel_size, options.features, options.labels, options.reduce,
                     options.ignore_label, options.coord_dtype);
  return {
      .coords = coords, .index = index, .inverse = inverse, .features = features, .labels = labels};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.quantize");
  FindUniqueRows::define(library, {"(Tensor rows) -> (Tensor index, Tensor inverse)"});
  QuantizePoints::define(library, {"(Tensor points, float[] voxel_size, bool as_int64)"
                                   " -> (Tensor coords, Tensor index, Tensor inverse)"});
  VoxelLabels::define(
      library, {"(Tensor labels, Tensor index, Tensor inverse, int ignore_label) -> Tensor"});
  Quantize::define_composite(
      library, {"(Tensor points, float[] voxel_size, Tensor? features=None,"
                " Tensor? labels=None, str reduce='first', int ignore_label=-100,"
                " ScalarType? coord_dtype=None)"
                " -> (Tensor? voxel_features, Tensor? voxel_labels, Tensor coords, Tensor index,"
                " Tensor inverse)"});
}

}  // namespace voxops
