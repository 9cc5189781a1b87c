#pragma once

// A grouping as the private operators pass it around.

#include <ATen/core/Tensor.h>

namespace voxops::detail {

/// The three tables of grouping_impl.h, without the voxels' coordinates.
struct GroupTables {
  at::Tensor index;
  at::Tensor order;
  at::Tensor offsets;

  /// Contiguous tables, once their shapes and dtypes have been checked for the operator `op`.
  GroupTables checked(const char* op) const;

  int64_t groups() const { return offsets.size(0) - 1; }
};

/// group_by_index() for a batch `index` [B, N], in which each sample has `size` groups of its own.
GroupTables group_in_samples(const at::Tensor& index, const c10::SymInt& size);

/// The number of cells in a grid, once its `shape` has been checked.
int64_t checked_cell_count(const char* op, const char* name, at::IntArrayRef shape);

}  // namespace voxops::detail
