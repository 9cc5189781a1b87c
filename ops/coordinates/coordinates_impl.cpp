#include "voxops/ops/coordinates/coordinates_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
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
  const Tensor steps = at::tensor(stride).to(coords.device());
  const Tensor floored = coords.slice(1, 1).div(steps.clamp_min(1), "floor").mul(steps);
  if (floored.lt(INT32_MIN).any().item<bool>()) {
    fail_coordinate_overflow();
  }
  const Tensor rows = at::cat({coords.narrow(1, 0, 1), floored.to(at::kInt)}, 1);
  auto [cells, index, inverse] = distinct_coordinates_impl(rows);
  return {cells, inverse};
}

std::tuple<Tensor, Tensor> default_expand(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                                          at::IntArrayRef grid, at::IntArrayRef extent,
                                          bool with_table) {
  const auto on_device = [&](const Tensor& host) { return host.to(coords.device(), at::kLong); };
  const Tensor moves = on_device(at::tensor(offsets)).view({-1, std::ssize(grid)});
  const int64_t volume = moves.size(0);
  const Tensor sums = coords.unsqueeze(1).add(at::constant_pad_nd(moves, {1, 0})).flatten(0, 1);
  Tensor counts = sums.slice(1, 1).remainder(on_device(at::tensor(grid))).eq(0).all(1);
  if (!extent.empty()) {
    counts =
        counts.logical_and(sums.ge(0).logical_and(sums.lt(on_device(at::tensor(extent)))).all(1));
  }
  const Tensor candidates = counts.nonzero().select(1, 0);
  const Tensor kept = sums.index_select(0, candidates);
  if (extent.empty() && kept.lt(INT32_MIN).logical_or(kept.gt(INT32_MAX)).any().item<bool>()) {
    fail_coordinate_overflow();
  }
  auto [rows, index, inverse] = distinct_coordinates_impl(kept.to(at::kInt));
  if (!with_table) {
    return {rows, Tensor()};
  }
  check_table_size(rows.size(0), volume);
  const Tensor table = coords.new_full({rows.size(0), volume}, -1);
  table.view({-1}).index_copy_(0, inverse.mul(volume).add(candidates.remainder(volume)),
                               candidates.div(volume, "floor").to(at::kInt));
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
