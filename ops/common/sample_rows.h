#pragma once

// How the rows of a batch are divided into samples. Free of torch, so that device code can share
// it.

#include <cstdint>

namespace voxops {

/// The rows from `begin` up to, not including, `end`.
struct RowSpan {
  int begin;
  int end;

  constexpr int size() const { return end - begin; }
  constexpr bool has(int row) const { return row >= begin && row < end; }

  /// The rows that both have.
  constexpr RowSpan within(RowSpan other) const {
    const int first = begin > other.begin ? begin : other.begin;
    const int last = end < other.end ? end : other.end;
    return {.begin = first, .end = last > first ? last : first};
  }
};

/// How rows are divided into samples, read so that no offset leads out of bounds.
struct SampleRows {
  const int32_t* offsets;  ///< null if all samples have the same size
  int rows;
  int samples;

  constexpr int start_of(int sample) const {
    if (offsets == nullptr) {
      return sample * (rows / samples);
    }
    const int offset = offsets[sample];
    if (offset < 0) {
      return 0;
    }
    return offset < rows ? offset : rows;
  }

  constexpr RowSpan of(int sample) const {
    return RowSpan{.begin = start_of(sample), .end = start_of(sample + 1)}.within({0, rows});
  }

  /// A limit on the size of every sample that needs no offset to be read.
  constexpr int most_in_a_sample() const { return offsets == nullptr ? rows / samples : rows; }

  /// The first sample that ends after `row`, or `samples` if none does.
  constexpr int first_reaching(int row) const {
    int low = 0;
    int high = samples;
    while (low < high) {
      const int middle = low + (high - low) / 2;
      if (start_of(middle + 1) > row) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  /// The sample that has `row`, which lies in [0, rows), or -1 if none has it.
  constexpr int sample_with(int row) const {
    if (offsets == nullptr) {
      return row / (rows / samples);
    }
    const int sample = first_reaching(row);
    return sample < samples && of(sample).has(row) ? sample : -1;
  }

  /// The row that results call 0 in a sample: a dense batch numbers each sample's rows afresh.
  constexpr int zero_of(int sample) const { return offsets == nullptr ? start_of(sample) : 0; }
};

}  // namespace voxops
