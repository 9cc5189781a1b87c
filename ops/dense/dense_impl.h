#pragma once

// Kernels receive checked, contiguous tensors, which may have no rows and any alignment.
//
// They only move values, so these may have any dtype of 1, 2, 4, 8 or 16 bytes, and any number of
// channels. `coords` is int32 [N, 1 + D]. A row outside the grid is a gap. Neither kernel need wait
// for the device, and neither allocates more than its result and memory in proportion to the rows.

#include <ATen/core/Tensor.h>

#include <vector>

#include "voxops/ops/dense/dense_grid.h"
#include "voxops/registry/device_table.h"

namespace voxops {

/// The contiguous dense tensor that holds each row of `features` [N, C] in its cell, and zeros in
/// all others. No two rows share a cell.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& features, const at::Tensor& coords,
                                         const DenseGrid& grid)>
    to_dense_impl;

/// The reverse and the adjoint of to_dense_impl. Returns [N, C]: each row's cell of `dense`, or
/// zeros for a gap. Several rows may read the same cell.
VOXOPS_API extern DeviceTable<at::Tensor(const at::Tensor& dense, const at::Tensor& coords,
                                         const DenseGrid& grid)>
    from_dense_impl;

/// The shape of the dense tensor.
inline std::vector<int64_t> shape_of(const DenseGrid& grid, int64_t channels) {
  std::vector<int64_t> shape(grid.size, grid.size + grid.columns);
  shape.insert(grid.channels_first ? shape.begin() + 1 : shape.end(), channels);
  return shape;
}

inline int64_t channels_of(const DenseGrid& grid, const at::Tensor& dense) {
  return dense.size(grid.channels_first ? 1 : -1);
}

}  // namespace voxops
