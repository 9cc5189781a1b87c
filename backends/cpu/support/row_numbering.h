#pragma once

#include <cstdint>

#include "support/memory.h"

namespace voxops::cpu {

/// Numbers the distinct rows of a matrix of 32-bit words by first occurrence.
class RowNumbering {
 public:
  /// With `skip_negative`, a row whose last word is negative gets no number.
  RowNumbering(const int32_t* words, int rows, int64_t width, bool skip_negative);

  int count() const { return count_; }

  /// The first row that equals `row`, or the number of rows if it was skipped.
  int first_of(int row) const {
    const int32_t* earlier = earlier_.data();
    int first = earlier[earlier[row]];  // Two steps nearly always suffice.
    while (earlier[first] != first) {
      first = earlier[first];
    }
    return first;
  }

  /// The distinct rows before `row`, for 0 <= row <= rows. For a first occurrence, its number.
  int distinct_before(int row) const { return distinct_before_.data()[row]; }

 private:
  void count_first_occurrences(int rows);

  Buffer<int32_t> earlier_;  ///< per row, an equal row before it, or itself if there is none
  Buffer<int32_t> distinct_before_;
  int count_ = 0;
};

}  // namespace voxops::cpu
