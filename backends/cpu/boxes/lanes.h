#pragma once

// Boxes are compared in groups that are stored field by field, so that a plain loop over a group's
// lanes becomes vector code.

#include <array>
#include <bit>
#include <cstdint>
#include <utility>

#include "voxops/ops/boxes/box.h"

namespace voxops::cpu {

inline constexpr int kBoxLanes = 16;

/// Roughly the nanoseconds that loading a turned box takes, most of them for its sine and cosine.
inline constexpr int64_t kBoxLoadCost = 30;

template <class T>
using LaneValues = std::array<T, kBoxLanes>;

/// A group of box_math::Box or box_math::Bounds. A lane that was not set holds an invalid box.
template <template <class> class Shape, class Real>
class ShapeLanes {
 public:
  Shape<Real> operator[](int lane) const {
    return [&]<size_t... kField>(std::index_sequence<kField...>) {
      return Shape<Real>{fields_[kField][lane]...};
    }(std::make_index_sequence<kFields>());
  }

  void set(int lane, const Shape<Real>& shape) {
    const auto values = std::bit_cast<std::array<Real, kFields>>(shape);
    for (size_t field = 0; field < kFields; ++field) {
      fields_[field][lane] = values[field];
    }
  }

 private:
  static constexpr size_t kFields = sizeof(Shape<Real>) / sizeof(Real);

  std::array<LaneValues<Real>, kFields> fields_{};
};

/// formula(lane) for each lane.
template <class Formula>
auto for_all_lanes(const Formula& formula) {
  LaneValues<decltype(formula(0))> values;
#pragma GCC unroll 1  // If the loop were unrolled first, it would stay scalar.
  for (int lane = 0; lane < kBoxLanes; ++lane) {
    values[lane] = formula(lane);
  }
  return values;
}

/// Whether holds(lane) for any lane. It evaluates them all, as one vector.
template <class Predicate>
bool any_lane(const Predicate& holds) {
  int found = 0;
#pragma GCC unroll 1
  for (int lane = 0; lane < kBoxLanes; ++lane) {
    found |= static_cast<int>(holds(lane));
  }
  return found != 0;
}

}  // namespace voxops::cpu
