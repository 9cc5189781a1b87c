#pragma once

// The views of segment_views.h, made from the tensors that kernels receive.

#include <algorithm>

#include "voxops/ops/common/sample_rows.h"
#include "voxops/ops/segments/segment_views.h"
#include "voxops/ops/segments/segments_impl.h"

namespace voxops {

inline Indices view_indices(const at::Tensor& indices) {
  return {.data = indices.const_data_ptr(), .is_int64 = indices.scalar_type() == at::kLong};
}

inline CellsView view_cells(const at::Tensor& cells, at::IntArrayRef shape) {
  CellsView view{.cells = view_indices(cells),
                 .samples = static_cast<int>(cells.size(0)),
                 .per_sample = static_cast<int>(cells.size(1)),
                 .columns = static_cast<int>(shape.size()),
                 .shape = {}};
  std::copy(shape.begin(), shape.end(), view.shape);
  return view;
}

inline SampleRows view_bounds(const at::Tensor& bounds, int64_t rows) {
  return {.offsets = bounds.const_data_ptr<int32_t>(),
          .rows = static_cast<int>(rows),
          .samples = static_cast<int>(bounds.size(0)) - 1};
}

}  // namespace voxops
