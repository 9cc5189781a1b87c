#pragma once

// A batch as the tasks of this family see it.

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <vector>

#include "points/point_tree.h"
#include "voxops/ops/common/sample_rows.h"

namespace voxops::cpu {

/// The rows of each sample. Offsets that descend count as the highest one before them, so that no
/// two tasks write the same row.
class DisjointSamples {
 public:
  explicit DisjointSamples(const SampleRows& rows) : rows_(rows.rows), starts_(rows.samples + 1) {
    for (int sample = 0, start = 0; sample <= rows.samples && rows.rows > 0; ++sample) {
      start = std::max(start, rows.start_of(sample));
      starts_[sample] = start;
    }
  }

  int count() const { return static_cast<int>(starts_.size()) - 1; }
  RowSpan operator[](int sample) const { return {starts_[sample], starts_[sample + 1]}; }

  /// Fills the rows in no sample, of `results` that have `width` entries for each row.
  template <class T>
  void fill_outside(T* results, int64_t width, T value) const {
    std::fill(results, results + starts_.front() * width, value);
    std::fill(results + starts_.back() * width, results + rows_ * width, value);
  }

 private:
  int rows_;
  std::vector<int> starts_;
};

/// All rows of a batch, through all its samples.
template <class Real>
CloudView<Real> view_cloud(const at::Tensor& batch) {
  return {.values = batch.const_data_ptr<Real>(),
          .size = static_cast<int>(batch.numel() / batch.size(-1)),
          .columns = static_cast<int>(batch.size(-1))};
}

}  // namespace voxops::cpu
