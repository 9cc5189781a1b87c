#include "voxops/ops/coordinates/coordinates_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/tensor.h>

#include "voxops/ops/common/gather.h"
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

}  // namespace

VOXOPS_DEFINE_IMPL(distinct_coordinates_impl, default_distinct_coordinates);
VOXOPS_DEFINE_IMPL(search_plan_impl, no_plan);
VOXOPS_DEFINE_IMPL(neighbor_search_impl);
VOXOPS_DEFINE_IMPL(reverse_neighbors_impl, default_reverse_neighbors);
VOXOPS_DEFINE_IMPL(coarsen_impl, default_coarsen);

void fail_coordinate_overflow() {
  C10_THROW_ERROR(Error, "coordinates overflow int32 under this stride or kernel");
}

}  // namespace voxops
