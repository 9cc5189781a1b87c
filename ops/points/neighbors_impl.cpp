// The defaults compare a chunk of the queries with all points at a time.

#include "voxops/ops/points/neighbors_impl.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/searchsorted.h>
#include <ATen/ops/sort.h>

#include <algorithm>

#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/pair_chunks.h"
#include "voxops/ops/points/distance_tensors.h"

namespace voxops::points {
namespace {

using at::Tensor;

/// Calls body(first query, squared distances) for chunks along the queries' axis M. The distances
/// are [B, chunk, N] or [chunk, N], and infinite for a pair that is never a match.
template <class Body>
void for_each_query_chunk(const Tensor& points, const Tensor& queries,
                          const std::optional<Tensor>& point_offsets,
                          const std::optional<Tensor>& query_offsets, const Body& body) {
  if (points.numel() == 0) {
    return;
  }
  Tensor point_samples;
  Tensor query_samples;
  if (point_offsets && query_offsets) {
    // The gaps among points and queries get different labels, so that they never meet.
    point_samples = detail::samples_of_rows(points.size(0), *point_offsets, -1);
    query_samples = detail::samples_of_rows(queries.size(0), *query_offsets, -2).unsqueeze(1);
  }
  const int64_t all_points = points.numel() / points.size(-1);
  detail::for_each_pair_chunk(queries.size(-2), all_points, [&](int64_t first, int64_t count) {
    const Tensor distances =
        squared_distances(points.unsqueeze(-3), queries.narrow(-2, first, count).unsqueeze(-2));
    const Tensor never = distances.isnan();
    if (point_samples.defined()) {
      never.logical_or_(point_samples.ne(query_samples.narrow(0, first, count)));
    }
    body(first, distances.masked_fill_(never, kInfinite<double>));
  });
}

/// Copies `found` [..., chunk, slots] to the leading slots of `results`, from the query `first` on.
void store_found(const Tensor& results, int64_t first, const Tensor& found) {
  results.narrow(-2, first, found.size(-2)).narrow(-1, 0, found.size(-1)).copy_(found);
}

/// int32 [..., min(k, N)]: the first places where `hits` [..., N] is true, and then -1.
Tensor first_hits(const Tensor& hits, int64_t k) {
  const int64_t slots = std::min(k, hits.size(-1));
  const Tensor counts = hits.cumsum(-1, at::kInt).contiguous();
  const Tensor ranks =
      at::arange(slots, counts.options()).expand(shape_per_row(hits, slots)).contiguous();
  // The hit of rank r is the first place at which the running count exceeds r.
  const Tensor places = at::searchsorted(counts, ranks, /*out_int32=*/true, /*right=*/true);
  return places.masked_fill(places.ge(hits.size(-1)), -1);
}

/// The squared radii in the precision of `points`, which a double holds exactly.
Shell<double> shell_for(const Tensor& points, double min_radius, double radius) {
  if (points.scalar_type() == at::kDouble) {
    return Shell<double>::of(min_radius, radius);
  }
  const Shell<float> rounded = Shell<float>::of(min_radius, radius);
  return {.inner = rounded.inner, .outer = rounded.outer};
}

std::tuple<Tensor, Tensor> default_nearest_neighbors(const Tensor& points, const Tensor& queries,
                                                     const std::optional<Tensor>& point_offsets,
                                                     const std::optional<Tensor>& query_offsets,
                                                     int64_t k) {
  const Tensor rows = queries.new_full(shape_per_row(queries, k), -1, at::kInt);
  const Tensor nearest = queries.new_full(rows.sizes(), kInfinite<double>);
  const int64_t slots = std::min(k, points.size(-2));
  const auto keep_nearest = [&](int64_t first, const Tensor& distances) {
    // Torch's topk would break ties in any way.
    const auto [sorted, order] = at::sort(distances, /*stable=*/true, -1, /*descending=*/false);
    const Tensor kept = sorted.narrow(-1, 0, slots);
    store_found(nearest, first, kept);
    store_found(rows, first,
                order.narrow(-1, 0, slots).masked_fill(kept.eq(kInfinite<double>), -1));
  };
  for_each_query_chunk(points, queries, point_offsets, query_offsets, keep_nearest);
  return {rows, nearest};
}

Tensor default_ball_query(const Tensor& points, const Tensor& queries,
                          const std::optional<Tensor>& point_offsets,
                          const std::optional<Tensor>& query_offsets, double min_radius,
                          double radius, int64_t k) {
  const Tensor rows = queries.new_full(shape_per_row(queries, k), -1, at::kInt);
  const Shell<double> shell = shell_for(points, min_radius, radius);
  const auto keep_first = [&](int64_t first, const Tensor& distances) {
    const Tensor hits = distances.ge(shell.inner)
                            .logical_and_(distances.lt(shell.outer))
                            .logical_or_(distances.eq(0));
    store_found(rows, first, first_hits(hits, k));
  };
  for_each_query_chunk(points, queries, point_offsets, query_offsets, keep_first);
  return rows;
}

/// The most cells of the table that a query can visit on a spatial axis.
int64_t window_width(const Tensor& table, at::IntArrayRef reach, int64_t axis) {
  return std::min(2 * reach[axis] + 1, table.size(axis + 1));
}

/// int32 [M, window]: the table's entries around each of `cells` [M, 4] in order, among gaps of -1.
Tensor entries_around(const Tensor& table, const Tensor& cells, at::IntArrayRef reach) {
  const Tensor sample = cells.narrow(1, 0, 1).to(at::kLong);
  Tensor places = sample.clamp(0, table.size(0) - 1);
  Tensor is_gap = places.ne(sample);
  for (int64_t axis = 0; axis < 3; ++axis) {
    // At the table's borders the window slides inwards, and its far cells become gaps.
    const int64_t size = table.size(axis + 1);
    const int64_t width = window_width(table, reach, axis);
    const Tensor centre = cells.narrow(1, axis + 1, 1).to(at::kLong);
    const Tensor line =
        centre.sub(reach[axis]).clamp(0, size - width).add(at::arange(width, centre.options()));
    const Tensor is_far = line.sub(centre).abs().gt(reach[axis]);
    places = places.mul(size).unsqueeze(2).add(line.unsqueeze(1)).flatten(1);
    is_gap = is_gap.unsqueeze(2).logical_or(is_far.unsqueeze(1)).flatten(1);
  }
  return table.flatten().index_select(0, places.flatten()).view_as(places).masked_fill(is_gap, -1);
}

Tensor default_voxel_query(const Tensor& points, const Tensor& queries, const Tensor& table,
                           const Tensor& cells, at::IntArrayRef reach, double radius, int64_t k) {
  const Tensor rows = cells.new_full({queries.size(0), k}, -1);
  if (table.numel() == 0) {
    return rows;
  }
  const double limit = shell_for(points, 0, radius).outer;
  const int64_t window =
      window_width(table, reach, 0) * window_width(table, reach, 1) * window_width(table, reach, 2);
  detail::for_each_pair_chunk(queries.size(0), window, [&](int64_t first, int64_t count) {
    const Tensor entries = entries_around(table, cells.narrow(0, first, count), reach);
    const Tensor positions = gather_rows(points, entries.flatten(), kInfinite<double>);
    const Tensor distances = squared_distances(positions.view({count, window, 3}),
                                               queries.narrow(0, first, count).unsqueeze(1));
    const Tensor hits = distances.le(limit).logical_and_(distances.lt(kInfinite<double>));
    const Tensor places = first_hits(hits, k).to(at::kLong);
    store_found(rows, first, entries.gather(1, places.clamp_min(0)).masked_fill(places.lt(0), -1));
  });
  return rows;
}

}  // namespace
}  // namespace voxops::points

namespace voxops {

VOXOPS_DEFINE_IMPL(nearest_neighbors_impl, points::default_nearest_neighbors);
VOXOPS_DEFINE_IMPL(ball_query_impl, points::default_ball_query);
VOXOPS_DEFINE_IMPL(voxel_query_impl, points::default_voxel_query);

}  // namespace voxops
