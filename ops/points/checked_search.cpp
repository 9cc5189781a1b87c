#include "voxops/ops/points/checked_search.h"

#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/row_counts.h"

namespace voxops::points {

at::ScalarType check_clouds(const char* op, const at::Tensor& points, const at::Tensor& queries) {
  detail::check_batch_rows(op, "points", points, 1, kMaxChannels);
  detail::check_batch_rows(op, "queries", queries, points.size(-1), points.size(-1));
  detail::check_same_batch(op, points, "queries", queries);
  return detail::position_dtype(points, queries);
}

void check_neighbor_count(const char* op, const at::Tensor& queries, int64_t k) {
  const int64_t count = queries.numel() / queries.size(-1);
  const int64_t most = detail::most_rows_for_each(count);
  TORCH_CHECK(k >= 1 && k <= most, op, ": k must be from 1 to ", most, " for ", count,
              " queries, got ", k);
}

CheckedSearch::CheckedSearch(const char* op, const at::Tensor& given_points,
                             const at::Tensor& given_queries,
                             const std::optional<at::Tensor>& point_offsets,
                             const std::optional<at::Tensor>& query_offsets, int64_t k)
    : is_single(given_points.dim() == 2 && !point_offsets) {
  check_clouds(op, given_points, given_queries);
  check_neighbor_count(op, given_queries, k);
  std::tie(points, queries) =
      detail::checked_batches(op, {"points", given_points, "point_offsets", point_offsets},
                              {"queries", given_queries, "query_offsets", query_offsets});
}

}  // namespace voxops::points
