#include "voxops/ops/coordinates/coordinate_sets.h"

#include <ATen/ops/cat.h>

#include <algorithm>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/coordinates/kernel_arguments.h"

namespace voxops {
namespace {

using at::Tensor;
using detail::int32_rows;

constexpr const char* kManager = "CoordinateManager";

Tensor narrow_kernel(const Tensor& coords) {
  Argument(kManager, "coordinates", coords)
      .dtype(at::kLong)
      .values_in(INT32_MIN, int64_t{INT32_MAX} + 1);
  return coords.to(at::kInt, /*non_blocking=*/false, /*copy=*/true, at::MemoryFormat::Contiguous);
}
using NarrowCoordinates = detail::Operator<"_narrow_coordinates", narrow_kernel>;

std::tuple<Tensor, Tensor, Tensor> distinct_kernel(const Tensor& coords) {
  return distinct_coordinates_impl(int32_rows(kManager, "coordinates", coords));
}
using DistinctCoordinates = detail::Operator<"_distinct_coordinates", distinct_kernel>;

std::tuple<Tensor, Tensor> coarsen_kernel(const Tensor& coords, at::IntArrayRef stride) {
  const Tensor rows = int32_rows("stride", "coords", coords);
  detail::check_cell_stride(stride, rows);
  return coarsen_impl(rows, stride);
}
using Coarsen = detail::Operator<"_coarsen", coarsen_kernel>;

/// Sorts distinct rows stably by sample, and renumbers the `inverse` that points into them.
std::tuple<Tensor, Tensor> sorted_by_sample(const Tensor& coords, const Tensor& inverse) {
  const Tensor order = coords.select(1, 0).argsort(/*stable=*/true, 0);
  return {coords.index_select(0, order), order.argsort().index_select(0, inverse)};
}

std::tuple<Tensor, Tensor> unite_kernel(const Tensor& coords) {
  const auto [rows, index, inverse] =
      distinct_coordinates_impl(int32_rows("union", "the maps together", coords));
  return sorted_by_sample(rows, inverse);
}
using Unite = detail::Operator<"_unite", unite_kernel>;

std::tuple<Tensor, Tensor> origins_kernel(const Tensor& coords) {
  const Tensor rows = int32_rows("origin", "coords", coords);
  const auto [samples, inverse] = coarsen_impl(rows, Axes(rows.size(1) - 1, 0));
  return sorted_by_sample(samples, inverse);
}
using Origins = detail::Operator<"_origins", origins_kernel>;

std::tuple<Tensor, Tensor> expand_kernel(const Tensor& coords, at::IntArrayRef offsets,
                                         at::IntArrayRef grid, at::OptionalIntArrayRef extent,
                                         bool with_table) {
  const auto [seeds, moves, steps, volume] =
      detail::checked_expansion(coords, offsets, grid, extent);
  const auto [rows, table] =
      expand_impl(seeds, moves, steps, extent.value_or(at::IntArrayRef()), with_table);
  return {rows, with_table ? table : rows.new_empty({0, volume})};
}
using Expand = detail::Operator<"_expand", expand_kernel>;

}  // namespace

std::tuple<Tensor, Tensor, Tensor> detail::distinct(const Tensor& coords) {
  return DistinctCoordinates::call_below_autograd(coords);
}

detail::Merged detail::coarsen(const Tensor& coords, at::IntArrayRef stride) {
  return std::make_from_tuple<Merged>(Coarsen::call_below_autograd(coords, stride));
}

detail::Merged detail::unite(at::TensorList sets) {
  return std::make_from_tuple<Merged>(Unite::call_below_autograd(at::cat(sets)));
}

detail::Merged detail::origins(const Tensor& coords) {
  return std::make_from_tuple<Merged>(Origins::call_below_autograd(coords));
}

std::tuple<Tensor, Tensor> detail::dilate(const Tensor& coords, const std::vector<int32_t>& offsets,
                                          at::IntArrayRef grid, at::IntArrayRef extent,
                                          bool with_table) {
  const auto clip = extent.empty() ? at::OptionalIntArrayRef() : at::OptionalIntArrayRef(extent);
  return Expand::call_below_autograd(coords, Axes(offsets.begin(), offsets.end()), grid, clip,
                                     with_table);
}

Tensor detail::checked_coordinates(const Tensor& coords, int64_t dimension) {
  Argument(kManager, "coordinates", coords).dims(2).columns(1 + dimension, 1 + dimension).index();
  return coords.scalar_type() == at::kInt ? coords : NarrowCoordinates::call_below_autograd(coords);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.coordinates");
  NarrowCoordinates::define(library, {"(Tensor coords) -> Tensor"});
  DistinctCoordinates::define(
      library, {"(Tensor coords) -> (Tensor distinct, Tensor index, Tensor inverse)"});
  Coarsen::define(library, {"(Tensor coords, int[] stride) -> (Tensor cells, Tensor inverse)"});
  Unite::define(library, {"(Tensor coords) -> (Tensor distinct, Tensor inverse)"});
  Origins::define(library, {"(Tensor coords) -> (Tensor origins, Tensor inverse)"});
  Expand::define(library, {"(Tensor coords, int[] offsets, int[] grid, int[]? extent,"
                           " bool with_table) -> (Tensor rows, Tensor table)"});
}

}  // namespace voxops
