#include "voxops/ops/points/neighbors.h"

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/points/checked_search.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/ops/points/pulls.h"

namespace voxops::points {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

void check_radius(const char* op, const char* name, double radius) {
  TORCH_CHECK(radius >= 0, op, ": ", name, " must not be negative or NaN, got ", radius);
}

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
/// The distances come first, as in topk, because torch's opcheck fails if an integer result
/// precedes a differentiable one.
std::tuple<Tensor, Tensor> nearest_neighbors_kernel(const Tensor& points, const Tensor& queries,
                                                    c10::SymInt k,
                                                    const OptionalTensor& point_offsets,
                                                    const OptionalTensor& query_offsets) {
  const CheckedSearch search("nearest_neighbors", points, queries, point_offsets, query_offsets,
                             k.expect_int());
  const auto [rows, distances] =
      nearest_neighbors_impl(search.points.rows, search.queries.rows, search.points.offsets,
                             search.queries.offsets, k.expect_int());
  return {search.as_given(distances), search.as_given(rows)};
}
using NearestNeighbors = detail::Operator<"nearest_neighbors", nearest_neighbors_kernel>;

Tensor ball_query_kernel(const Tensor& points, const Tensor& queries, double radius, c10::SymInt k,
                         double min_radius, const OptionalTensor& point_offsets,
                         const OptionalTensor& query_offsets) {
  constexpr const char* kOp = "ball_query";
  check_radius(kOp, "radius", radius);
  check_radius(kOp, "min_radius", min_radius);
  const CheckedSearch search(kOp, points, queries, point_offsets, query_offsets, k.expect_int());
  return search.as_given(ball_query_impl(search.points.rows, search.queries.rows,
                                         search.points.offsets, search.queries.offsets, min_radius,
                                         radius, k.expect_int()));
}
using BallQuery = detail::Operator<"ball_query", ball_query_kernel>;

Tensor voxel_query_kernel(const Tensor& points, const Tensor& queries, const Tensor& table,
                          const Tensor& cells, at::IntArrayRef reach, double radius,
                          c10::SymInt k) {
  constexpr const char* kOp = "voxel_query";
  const Argument positions(kOp, "points", points);
  positions.dims(2).columns(3, 3);
  const at::ScalarType dtype = check_clouds(kOp, points, queries);
  check_neighbor_count(kOp, queries, k.expect_int());
  check_radius(kOp, "radius", radius);
  const auto is_within_limit = [](int64_t size) { return size >= 0 && size <= kMaxRows; };
  TORCH_CHECK(reach.size() == 3 && std::ranges::all_of(reach, is_within_limit), kOp,
              ": reach must have three numbers from 0 to ", kMaxRows, ", got ", reach);
  Argument(kOp, "table", table).dims(4).dtype(at::kInt).same_device(positions);
  TORCH_CHECK(std::ranges::all_of(table.sizes(), is_within_limit), kOp,
              ": table must have at most ", kMaxRows, " cells on an axis, got shape ",
              table.sizes());
  Argument(kOp, "cells", cells).dtype(at::kInt).shape({queries.size(0), 4}).same_device(positions);
  return voxel_query_impl(points.to(dtype).contiguous(), queries.to(dtype).contiguous(),
                          table.contiguous(), cells.contiguous(), reach, radius, k.expect_int());
}
using VoxelQuery = detail::Operator<"voxel_query", voxel_query_kernel>;
// NOLINTEND(performance-unnecessary-value-param)

struct NearestNeighborsGradient : torch::autograd::Function<NearestNeighborsGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& points,
                               const Tensor& queries, const c10::SymInt& k,
                               const OptionalTensor& point_offsets,
                               const OptionalTensor& query_offsets) {
    const auto [distances, rows] =
        NearestNeighbors::call_below_autograd(points, queries, k, point_offsets, query_offsets);
    context->save_for_backward({points, queries, rows});
    context->set_materialize_grads(false);
    return {distances, rows};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(5);
    if (!grads[0].defined()) {
      return result;
    }
    const variable_list saved = context->get_saved_variables();
    const Pulls pulls(grads[0], saved[0], saved[1], saved[2]);
    if (context->needs_input_grad(0)) {
      result[0] = pulls.per_point().neg();
    }
    if (context->needs_input_grad(1)) {
      result[1] = pulls.per_query();
    }
    return result;
  }
};

}  // namespace
}  // namespace voxops::points

namespace voxops {

Neighbors nearest_neighbors(const at::Tensor& points, const at::Tensor& queries, int64_t k,
                            const SearchOffsets& offsets) {
  auto [distances, rows] =
      points::NearestNeighbors::call(points, queries, k, offsets.points, offsets.queries);
  return {.rows = rows, .squared_distances = distances};
}

at::Tensor ball_query(const at::Tensor& points, const at::Tensor& queries, Ball ball, int64_t k,
                      const SearchOffsets& offsets) {
  return points::BallQuery::call(points, queries, ball.radius, k, ball.min_radius, offsets.points,
                                 offsets.queries);
}

at::Tensor voxel_query(const at::Tensor& points, const at::Tensor& queries,
                       const VoxelWindows& windows, double radius, int64_t k) {
  return points::VoxelQuery::call(points, queries, windows.table, windows.cells, windows.reach,
                                  radius, k);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.points");
  points::NearestNeighbors::define<points::NearestNeighborsGradient>(
      library, {"(Tensor points, Tensor queries, SymInt k, Tensor? point_offsets=None,"
                " Tensor? query_offsets=None) -> (Tensor squared_distances, Tensor rows)"});
  points::BallQuery::define(
      library, {"(Tensor points, Tensor queries, float radius, SymInt k, float min_radius=0.,"
                " Tensor? point_offsets=None, Tensor? query_offsets=None) -> Tensor"});
  points::VoxelQuery::define(library, {"(Tensor points, Tensor queries, Tensor table, Tensor cells,"
                                       " int[] reach, float radius, SymInt k) -> Tensor"});
}

}  // namespace voxops
