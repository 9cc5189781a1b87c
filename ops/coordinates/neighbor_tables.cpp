#include "voxops/ops/coordinates/neighbor_tables.h"

#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/coordinates/kernel_arguments.h"
#include "voxops/ops/coordinates/plan.h"

namespace voxops {
namespace {

using at::Tensor;

constexpr const char* kNeighbors = "neighbors";

Tensor search_plan_kernel(const Tensor& coords) {
  const Tensor rows = detail::int32_rows(kNeighbors, "coords", coords);
  return detail::plan_handle(search_plan_impl, rows, search_plan_impl(rows));
}
using SearchPlan = detail::Operator<"_search_plan", search_plan_kernel>;

Tensor search_kernel(const Tensor& coords, const std::optional<Tensor>& plan, const Tensor& queries,
                     at::IntArrayRef offsets) {
  const auto [rows, centres, moves] = detail::checked_table_search(coords, queries, offsets);
  return neighbor_search_impl(rows, detail::open_plan(plan, search_plan_impl, rows), centres,
                              moves);
}
using SearchNeighbors = detail::Operator<"_search_neighbors", search_kernel>;

// NOLINTNEXTLINE(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tensor reverse_kernel(const Tensor& neighbors, c10::SymInt rows) {
  const Tensor table = detail::int32_table(kNeighbors, "neighbors", neighbors);
  const int64_t count = detail::row_count(kNeighbors, "rows", rows);
  check_table_size(count, table.size(1));
  return reverse_neighbors_impl(table, count);
}
using ReverseNeighbors = detail::Operator<"_reverse_neighbors", reverse_kernel>;

}  // namespace

Tensor detail::search_plan(const Tensor& coords) {
  return SearchPlan::call_below_autograd(coords);
}

Tensor detail::search_neighbors(const Tensor& coords, const Tensor& plan, const Tensor& queries,
                                const std::vector<int32_t>& offsets) {
  return SearchNeighbors::call_below_autograd(coords, plan, queries,
                                              Axes(offsets.begin(), offsets.end()));
}

Tensor detail::reverse_neighbors(const Tensor& neighbors, const c10::SymInt& rows) {
  return ReverseNeighbors::call_below_autograd(neighbors, rows);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.coordinates");
  SearchPlan::define(library, {"(Tensor coords) -> Tensor"});
  SearchNeighbors::define(
      library, {"(Tensor coords, Tensor? plan, Tensor queries, int[] offsets) -> Tensor"});
  ReverseNeighbors::define(library, {"(Tensor neighbors, SymInt rows) -> Tensor"});
}

}  // namespace voxops
