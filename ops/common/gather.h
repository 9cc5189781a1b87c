#pragma once

// Gathering through indices that have gaps, for kernels that are made of ATen calls.

#include <ATen/core/Tensor.h>

#include "voxops/registry/export.h"

namespace voxops {

/// `index` as int64, with every entry outside [0, end) replaced by `end`.
VOXOPS_API at::Tensor gaps_to_end(const at::Tensor& index, int64_t end);

/// The rows of `source` at `index`, and `fill` where that is out of range.
VOXOPS_API at::Tensor gather_rows(const at::Tensor& source, const at::Tensor& index,
                                  const at::Scalar& fill);

namespace detail {

/// For each entry of `rows` [M, C], that row of `source` [N, C] in the entry's column, or 0 where
/// it is out of range. It picks the winners of a maximum.
at::Tensor gather_winners(const at::Tensor& source, const at::Tensor& rows);

}  // namespace detail
}  // namespace voxops
