#pragma once

// Sorting stands in for the hash tables of the other backends, since every device can sort.

#include <ATen/core/Tensor.h>

namespace voxops::portable {

/// int64 [N]: the rows of an integer matrix in ascending lexicographic order. Equal rows keep the
/// order that they had.
at::Tensor lexicographic_order(const at::Tensor& rows);

/// The N rows of a matrix, sorted so that equal ones form M runs. All tensors are int64, and a
/// position is a place in the sorted order.
struct Runs {
  at::Tensor order;    ///< [N]: the row at each position
  at::Tensor run_at;   ///< [N]: the run that each position belongs to
  at::Tensor place;    ///< [N]: how many positions of that run come before it
  at::Tensor lengths;  ///< [M]
  at::Tensor firsts;   ///< [M]: the lowest row of each run
};

/// Waits for the device to learn M.
Runs runs_of_equal_rows(const at::Tensor& rows);

/// int64 [N]: the inverse of a permutation. Its entry at `permutation[i]` is i.
at::Tensor inverted(const at::Tensor& permutation);

/// int64: the places where a bool vector is true. Waits for the device.
inline at::Tensor where_true(const at::Tensor& flags) {
  return flags.nonzero().flatten();
}

}  // namespace voxops::portable
