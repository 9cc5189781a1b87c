#pragma once

// A scene (see regions_impl.h) as plain pointers. Free of torch, so that device code can share it.

#include <cstdint>

#include "voxops/ops/common/sample_rows.h"
#include "voxops/ops/regions/box_frame.h"

namespace voxops::regions {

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
    const int sample = box_rows.sample_with(box);
    return sample < 0 ? RowSpan{} : point_rows.of(sample);
  }
};

}  // namespace voxops::regions
