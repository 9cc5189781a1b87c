#include "voxops/ops/coordinates/coordinates_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include <algorithm>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/coordinates/coordinate_tensors.h"
#include "voxops/ops/quantize/quantize_impl.h"

namespace voxops {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor, Tensor> default_distinct_coordinates(const Tensor& coords) {
  auto [index, inverse] = unique_rows_impl(coords);
  const bool all_distinct = index.size(0) == coords.size(0);
  return {all_distinct ? coords.clone() : coords.index_select(0, index), index, inverse};
}

std::vector<Tensor> no_plan(const Tensor& /*coords*/) {
  return {};
}

Tensor default_reverse_neighbors(const Tensor& neighbors, int64_t rows) {
  const Tensor sources = at::arange(neighbors.size(0), neighbors.options()).unsqueeze(1);
  return neighbors.new_full({rows + 1, neighbors.size(1)}, -1)
      .scatter_(0, gaps_to_end(neighbors, rows), sources.expand_as(neighbors))
      .narrow(0, 0, rows);
}

std::tuple<Tensor, Tensor> default_coarsen(const Tensor& coords, at::IntArrayRef stride) {
  const Tensor floored = detail::floored_axes(coords, stride);
  if (detail::leaves_int32(floored)) {
    fail_coordinate_overflow();
  }
  const Tensor rows = at::cat({coords.narrow(1, 0, 1), floored.to(at::kInt)}, 1);
  auto [cells, index, inverse] = distinct_coordinates_impl(rows);
  return {cells, inverse};
}

/// The sums of an expansion that count, with repeats, by row and then by offset.
struct CountingSums {
  Tensor sums;     ///< int32 [S, 1 + D]
  Tensor origins;  ///< int64 [S]: the row times K, plus the offset
};

/// It tries a few rows at a time, since a coarse grid keeps only a small share of the sums.
CountingSums counting_sums(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                           at::IntArrayRef grid, at::IntArrayRef extent) {
  constexpr int64_t kValuesAtOnce = int64_t{1} << 20;
  const auto on_device = [&](auto values) {
    return at::tensor(values).to(coords.device(), at::kLong);
  };
  const Tensor moves = at::constant_pad_nd(on_device(offsets).view({-1, std::ssize(grid)}), {1, 0});
  const Tensor steps = on_device(grid);
  const Tensor ends = on_device(extent);
  const int64_t rows_at_once = 1 + kValuesAtOnce / std::max<int64_t>(moves.numel(), 1);

  std::vector<Tensor> sums;
  std::vector<Tensor> origins;
  int64_t tried = 0;
  for (const Tensor& rows : coords.split(rows_at_once)) {
    const Tensor candidates = rows.unsqueeze(1).add(moves).flatten(0, 1);
    Tensor counts = candidates.slice(1, 1).remainder(steps).eq(0).all(1);
    if (!extent.empty()) {
      counts = counts.logical_and(candidates.ge(0).logical_and(candidates.lt(ends)).all(1));
    }
    const Tensor places = counts.nonzero().select(1, 0);
    const Tensor kept = candidates.index_select(0, places);
    if (extent.empty() && detail::leaves_int32(kept)) {
      fail_coordinate_overflow();
    }
    sums.push_back(kept.to(at::kInt));
    origins.push_back(places.add(tried));
    tried += candidates.size(0);
  }
  return {.sums = at::cat(sums), .origins = at::cat(origins)};
}

std::tuple<Tensor, Tensor> default_expand(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                                          at::IntArrayRef grid, at::IntArrayRef extent,
                                          bool with_table) {
  const int64_t volume = std::ssize(offsets) / std::ssize(grid);
  const auto [sums, origins] = counting_sums(coords, offsets, grid, extent);
  auto [rows, index, inverse] = distinct_coordinates_impl(sums);
  if (!with_table) {
    return {rows, Tensor()};
  }
  check_table_size(rows.size(0), volume);
  const Tensor table = coords.new_full({rows.size(0), volume}, -1);
  table.view({-1}).index_copy_(0, inverse.mul(volume).add(origins.remainder(volume)),
                               origins.div(volume, "floor").to(at::kInt));
  return {rows, table};
}

}  // namespace

VOXOPS_DEFINE_IMPL(distinct_coordinates_impl, default_distinct_coordinates);
VOXOPS_DEFINE_IMPL(search_plan_impl, no_plan);
VOXOPS_DEFINE_IMPL(neighbor_search_impl);
VOXOPS_DEFINE_IMPL(reverse_neighbors_impl, default_reverse_neighbors);
VOXOPS_DEFINE_IMPL(coarsen_impl, default_coarsen);
VOXOPS_DEFINE_IMPL(expand_impl, default_expand);

void check_table_size(int64_t rows, int64_t volume) {
  TORCH_CHECK(rows * volume <= kMaxTableEntries, "the ", rows, " rows times the ", volume,
              " offsets of kernel_size must be at most ", kMaxTableEntries);
}

void fail_coordinate_overflow() {
  C10_THROW_ERROR(Error, "coordinates overflow int32 under this stride or kernel");
}

}  // namespace voxops
