#include "voxops/ops/coordinates/coordinate_sets.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/coordinates_impl.h"

namespace voxops::detail {
namespace {

using at::Tensor;

Merged sorted_by_sample(const Tensor& coords, const Tensor& inverse) {
  const Tensor order = coords.select(1, 0).argsort(/*stable=*/true, 0);
  return {.coords = coords.index_select(0, order),
          .inverse = order.argsort().index_select(0, inverse)};
}

void check_sums_fit(const Tensor& coords, const Tensor& offsets) {
  if (coords.size(0) == 0) {
    return;
  }
  const Tensor low = coords.amin(0).to(at::kLong).add(offsets.amin(0));
  const Tensor high = coords.amax(0).to(at::kLong).add(offsets.amax(0));
  if (low.lt(INT32_MIN).logical_or(high.gt(INT32_MAX)).any().item<bool>()) {
    fail_coordinate_overflow();
  }
}

}  // namespace

Merged unite(at::TensorList sets) {
  const Tensor all = at::cat(sets);
  Argument("union", "the maps together", all).dims(2);
  const auto [rows, index, inverse] = distinct_coordinates_impl(all);
  return sorted_by_sample(rows, inverse);
}

Merged origins(const Tensor& coords) {
  const auto [rows, inverse] = coarsen_impl(coords, std::vector<int64_t>(coords.size(1) - 1, 0));
  return sorted_by_sample(rows, inverse);
}

Tensor dilate(const Tensor& coords, const std::vector<int32_t>& offsets, at::IntArrayRef grid) {
  const Tensor moves =
      at::constant_pad_nd(at::tensor(offsets).view({-1, coords.size(1) - 1}), {1, 0})
          .to(coords.device());
  TORCH_CHECK(coords.size(0) * moves.size(0) <= kMaxRows, "expand: the ", coords.size(0),
              " rows times the ", moves.size(0), " offsets of kernel_size must be at most ",
              kMaxRows);
  check_sums_fit(coords, moves);
  Tensor rows = coords.unsqueeze(1).add(moves).flatten(0, 1);
  if (!grid.empty()) {
    const Tensor steps = at::tensor(grid).to(coords.options());
    rows = rows.index_select(0, rows.slice(1, 1).remainder(steps).eq(0).all(1).nonzero().flatten());
  }
  return std::get<0>(distinct_coordinates_impl(rows));
}

Tensor checked_coordinates(const Tensor& coords, int64_t dimension) {
  const Argument argument("CoordinateManager", "coordinates", coords);
  argument.dims(2).columns(1 + dimension, 1 + dimension).index();
  if (coords.scalar_type() == at::kLong) {
    argument.values_in(INT32_MIN, int64_t{INT32_MAX} + 1);
  }
  return (coords.scalar_type() == at::kInt ? coords : coords.to(at::kInt)).contiguous();
}

}  // namespace voxops::detail
