#pragma once

// The operators that make neighbour tables (see coordinates_impl.h). They are pure, and tracers see
// them. CoordinateManager caches the results.

#include <ATen/core/Tensor.h>

#include <vector>

namespace voxops::detail {

/// The handle (see plan.h) of search_plan_impl.
at::Tensor search_plan(const at::Tensor& coords);

/// neighbor_search_impl.
at::Tensor search_neighbors(const at::Tensor& coords, const at::Tensor& plan,
                            const at::Tensor& queries, const std::vector<int32_t>& offsets);

/// reverse_neighbors_impl.
at::Tensor reverse_neighbors(const at::Tensor& neighbors, const c10::SymInt& rows);

}  // namespace voxops::detail
