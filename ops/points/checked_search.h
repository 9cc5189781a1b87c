#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/common/checked_batch.h"

namespace voxops::points {

/// Checks the two clouds of the search `op`, and returns the dtype that it computes in.
at::ScalarType check_clouds(const char* op, const at::Tensor& points, const at::Tensor& queries);

/// Checks that `k` is positive, and that the lists of all `queries` stay within the limit.
void check_neighbor_count(const char* op, const at::Tensor& queries, int64_t k);

/// A caller's arguments, checked and put in one of the forms of neighbors_impl.h.
struct CheckedSearch {
  CheckedSearch(const char* op, const at::Tensor& given_points, const at::Tensor& given_queries,
                const std::optional<at::Tensor>& point_offsets,
                const std::optional<at::Tensor>& query_offsets, int64_t k);

  /// A kernel's result in the caller's form.
  at::Tensor as_given(const at::Tensor& result) const {
    return is_single ? result.squeeze(0) : result;
  }

  detail::CheckedBatch points;
  detail::CheckedBatch queries;
  bool is_single;  ///< whether one sample was made a dense batch
};

}  // namespace voxops::points
