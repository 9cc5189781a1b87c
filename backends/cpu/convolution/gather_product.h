#pragma once

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include "support/memory.h"

namespace voxops::cpu {

/// Convolution over a neighbour table, in float or double. A task owns a tile of output rows that
/// fits in cache. For each offset it lists the pairs of that tile, and the microkernel reads their
/// rows where they lie.
template <class Real>
class GatherProduct {
 public:
  /// Packs `weight` [K, G, I, O], of any floating dtype.
  explicit GatherProduct(const at::Tensor& weight);

  /// The sums of the table's rows [first, first + count): G * O to a row, without a bias.
  using Finish = c10::function_ref<void(int first, int count, const Real* sums, int64_t pitch)>;

  /// `features` is [sources, G * I], and `table` is [rows, K]. Threads call `finish` on each tile.
  void run(const Real* features, int64_t sources, const int32_t* table, int64_t rows,
           Finish finish) const;

 private:
  struct Pairs;

  template <class T>
  void pack(const at::Tensor& weight);
  void multiply(const Pairs& pairs, int offset) const;
  void multiply_direct(const Pairs& pairs, int offset) const;

  int64_t volume_;
  int64_t groups_;
  int64_t inputs_;
  int64_t outputs_;
  bool direct_;
  int64_t panel_width_;
  int64_t group_pitch_;  ///< the outputs, padded to whole panels
  /// [offset][group][panel][input][column]. The direct path has one panel for all groups.
  Buffer<Real> packed_;
};

}  // namespace voxops::cpu
