#pragma once

// A batch of rows is *dense*, as [B, N, C], or *stacked*, as [N, C] with int32 offsets [B + 1].

#include <ATen/core/Tensor.h>

#include <optional>

#include "voxops/ops/common/sample_rows.h"

namespace voxops {

/// The shape of `rows` with `last` in place of its last axis.
inline at::DimVector shape_per_row(const at::Tensor& rows, at::IntArrayRef last = {}) {
  at::DimVector shape(rows.sizes().begin(), rows.sizes().end() - 1);
  shape.append(last.begin(), last.end());
  return shape;
}

/// The samples of a batch in either form. Its rows have at least one column.
inline SampleRows view_samples(const at::Tensor& rows, const std::optional<at::Tensor>& offsets) {
  return {.offsets = offsets ? offsets->const_data_ptr<int32_t>() : nullptr,
          .rows = static_cast<int>(rows.numel() / rows.size(-1)),
          .samples = static_cast<int>(offsets ? offsets->size(0) - 1 : rows.size(0))};
}

}  // namespace voxops
