#include "voxops/ops/points/pulls.h"

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/batch.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/points/checked_search.h"
#include "voxops/ops/points/pulls_formula.h"
#include "voxops/ops/points/pulls_impl.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops::points {
namespace {

using at::Tensor;

std::tuple<Tensor, Tensor> neighbor_pulls_kernel(const Tensor& grad, const Tensor& points,
                                                 const Tensor& queries, const Tensor& rows) {
  constexpr const char* kOp = "nearest_neighbors";
  const at::ScalarType dtype = check_clouds(kOp, points, queries);
  const Argument found(kOp, "rows", rows);
  found.dims(queries.dim()).dtype(at::kInt).shape(shape_per_row(queries, rows.size(-1)));
  check_neighbor_count(kOp, queries, rows.size(-1));
  Argument(kOp, "grad", grad).floating().shape(rows.sizes());
  const auto operand = [&](const Tensor& values) { return values.to(dtype).contiguous(); };
  return neighbor_pulls_impl(operand(grad), operand(points), operand(queries), rows.contiguous());
}
using NeighborPulls = detail::Operator<"_neighbor_pulls", neighbor_pulls_kernel>;

}  // namespace

Pulls::Pulls(const Tensor& grad, const Tensor& points, const Tensor& queries, const Tensor& rows)
    : points_(points), pair_shape_(rows.sym_sizes().begin(), rows.sym_sizes().end()) {
  if (!needs_derivative(grad, points, queries)) {
    std::tie(pulls_, sources_) = NeighborPulls::call_below_autograd(grad, points, queries, rows);
    return;
  }
  // Autograd finds the second derivative by following the formula.
  const auto take_rows = [](const Tensor& all, const Tensor& some) {
    return detail::spread(all, detail::group_by_index(all, some));
  };
  const at::ScalarType dtype = grad.scalar_type();
  std::tie(pulls_, sources_) =
      pulls_by_formula(grad, points.to(dtype), queries.to(dtype), rows, take_rows);
}

Tensor Pulls::per_query() const {
  const Tensor pulls = pulls_.unflatten_symint(0, pair_shape_);
  return pair_shape_.back().maybe_as_int() == 1 ? pulls.squeeze(-2) : pulls.sum(-2);
}

Tensor Pulls::per_point() const {
  const Grouping by_point = detail::group_by_index(points_.flatten(0, -2), sources_);
  return dynamic_scatter(pulls_, by_point, "sum").view_symint(points_.sym_sizes());
}

}  // namespace voxops::points

namespace voxops {

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.points");
  points::NeighborPulls::define(library, {"(Tensor grad, Tensor points, Tensor queries,"
                                          " Tensor rows) -> (Tensor pulls, Tensor sources)"});
}

}  // namespace voxops
