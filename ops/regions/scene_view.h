#pragma once

// A scene (see regions_impl.h) as plain pointers. Free of torch, so that device code can share it.

#include <cstdint>

#include "voxops/ops/regions/box_frame.h"

namespace voxops::regions {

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
};

template <class Real>
struct SceneView {
  const Real* points;
  const Real* boxes;
  SampleRows point_rows;
  SampleRows box_rows;

  constexpr Xyz<Real> point(int64_t row) const {
    return {points[3 * row], points[3 * row + 1], points[3 * row + 2]};
  }

  constexpr const Real* box(int64_t row) const { return boxes + 7 * row; }

  /// The points of the sample that the box belongs to, if it belongs to one.
  constexpr RowSpan points_beside(int box) const {
    const int sample = box_rows.first_reaching(box);
    const bool belongs = sample < box_rows.samples && box_rows.of(sample).has(box);
    return belongs ? point_rows.of(sample) : RowSpan{};
  }

  /// The row that results call box 0 for the points of a sample: a dense batch numbers each
  /// sample's boxes afresh.
  constexpr int box_zero(int sample) const {
    return box_rows.offsets == nullptr ? box_rows.start_of(sample) : 0;
  }
};

}  // namespace voxops::regions
