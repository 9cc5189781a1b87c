#pragma once

#include <ATen/core/Tensor.h>

namespace voxops {

/// `index` as int64, with every entry outside [0, end) replaced by `end`.
at::Tensor gaps_to_end(const at::Tensor& index, int64_t end);

/// The rows of `source` at `index`, and `fill` where that is out of range. For default kernels.
at::Tensor gather_rows(const at::Tensor& source, const at::Tensor& index, const at::Scalar& fill);

}  // namespace voxops
