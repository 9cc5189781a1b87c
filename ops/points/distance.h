#pragma once

// The one formula for distances between points. Free of torch, so that device code can share it.
//
// A squared distance is the sum of the columns' squared differences, from left to right, as in
// (dx*dx + dy*dy) + dz*dz. Every step is rounded and none is fused, so that all backends compare
// distances alike. Files that use these functions must be compiled with contraction off.

#include <limits>

namespace voxops::points {

template <class Real>
inline constexpr Real kInfinite = std::numeric_limits<Real>::infinity();

/// A point of up to three columns. Missing columns are 0, which changes no distance.
template <class Real>
struct Position {
  Real x;
  Real y;
  Real z;

  /// From a row of 1 to 3 `columns`.
  static constexpr Position of(const Real* row, int columns) {
    return {row[0], columns > 1 ? row[1] : 0, columns > 2 ? row[2] : 0};
  }

  constexpr bool is_finite() const { return x * 0 + y * 0 + z * 0 == 0; }
};

template <class Real>
constexpr Real squared_length(Real dx, Real dy, Real dz) {
  return (dx * dx + dy * dy) + dz * dz;
}

template <class Real>
constexpr Real squared_distance(Position<Real> a, Position<Real> b) {
  return squared_length(a.x - b.x, a.y - b.y, a.z - b.z);
}

/// The squared radii of a ball query. A point at the very centre is inside whatever they are.
template <class Real>
struct Shell {
  Real inner;
  Real outer;

  /// Each radius is rounded to Real, and then squared.
  static constexpr Shell of(double min_radius, double radius) {
    const auto low = static_cast<Real>(min_radius);
    const auto high = static_cast<Real>(radius);
    return {.inner = low * low, .outer = high * high};
  }

  constexpr bool holds(Real squared) const {
    return (squared == 0) | ((squared >= inner) & (squared < outer));
  }
};

}  // namespace voxops::points
