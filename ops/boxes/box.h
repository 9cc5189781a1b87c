#pragma once

// A box, made ready for comparing. Free of torch, so that device code can share it.
//
// The templates of `box_math` take float, double, or at::Tensor with one box to an element. Every
// backend thus makes the same roundings in the same order, provided that its compiler does not fuse
// a multiplication with an addition.

#include <array>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

namespace voxops::box_math {

inline constexpr int kUprightColumns = 4;    ///< (x1, y1, x2, y2)
inline constexpr int kRectangleColumns = 5;  ///< (x, y, dx, dy, yaw)
inline constexpr int kBoxColumns = 7;        ///< (x, y, z, dx, dy, dz, yaw)

/// What a comparison of two `T` gives: a bool, or a tensor of them.
template <class T>
using Truth = decltype(std::declval<T>() < std::declval<T>());

/// `condition ? value : otherwise`, where `otherwise` may be a plain number.
template <class T, class Otherwise>
constexpr T choose(const Truth<T>& condition, const T& value, const Otherwise& otherwise) {
  if constexpr (std::is_arithmetic_v<T>) {
    const T first = value;
    const T second = otherwise;
    return condition ? first : second;
  } else {
    return value.where(condition, otherwise);
  }
}

template <class T>
constexpr T smaller(const T& a, const T& b) {
  return choose(a < b, a, b);
}

template <class T>
constexpr T larger(const T& a, const T& b) {
  return choose(a > b, a, b);
}

template <class T>
constexpr T magnitude(const T& value) {
  return larger(value, -value);
}

template <class T>
constexpr T positive_part(const T& value) {
  return choose(value > 0, value, 0);
}

/// `value`, limited to [-limit, limit].
template <class T>
constexpr T clamped(const T& value, const T& limit) {
  return smaller(larger(value, -limit), limit);
}

/// a / b, or a where b is 0. A caller ignores that case, but its derivative must stay finite.
template <class T>
constexpr T quotient(const T& a, const T& b) {
  return a / choose(b != 0, b, 1);
}

template <class T>
constexpr Truth<T> is_finite(const T& value) {
  return value * 0 == 0;
}

/// The columns of a box, or a gradient for each. A rectangle is a box with z = 0 and dz = 1.
template <class T>
using Columns = std::array<T, kBoxColumns>;

/// The place among a box's columns of a column of a row that has `width` of them.
constexpr int box_column(int column, int width) {
  return width == kBoxColumns ? column : column + column / 2;
}

/// The columns, or zeros if a size is not positive, or a column or the volume is not finite.
template <class T>
constexpr Columns<T> zeros_unless_valid(const Columns<T>& columns) {
  const auto& [x, y, z, dx, dy, dz, yaw] = columns;
  const T volume = dx * dy * dz;
  Truth<T> valid = (dx > 0) & (dy > 0) & (volume > 0) & is_finite(volume);
  valid = valid & is_finite(x);
  valid = valid & is_finite(y);
  valid = valid & is_finite(z);
  valid = valid & is_finite(yaw);
  const auto kept = [&valid](const T& value) { return choose(valid, value, 0); };
  return {kept(x), kept(y), kept(z), kept(dx), kept(dy), kept(dz), kept(yaw)};
}

/// An invalid box has no size, and so overlaps nothing.
template <class T>
struct Box {
  T x, y, z;
  T half_x, half_y, half_z;
  T cos, sin;
};

template <class T>
constexpr Box<T> box_of(const Columns<T>& valid, const T& cos, const T& sin) {
  return {valid[0],        valid[1],        valid[2], valid[3] * 0.5F,
          valid[4] * 0.5F, valid[5] * 0.5F, cos,      sin};
}

/// The box in a row of 5 or 7 numbers.
template <class Real>
constexpr Box<Real> load_box(const Real* row, int width) {
  const Columns<Real> valid = zeros_unless_valid(
      width == kBoxColumns ? Columns<Real>{row[0], row[1], row[2], row[3], row[4], row[5], row[6]}
                           : Columns<Real>{row[0], row[1], 0, row[2], row[3], 1, row[4]});
  const double yaw = valid[6];
  return box_of(valid, static_cast<Real>(std::cos(yaw)), static_cast<Real>(std::sin(yaw)));
}

template <class T>
constexpr T volume_of(const Box<T>& box) {
  return (box.half_x * 2) * (box.half_y * 2) * (box.half_z * 2);
}

/// An upright rectangle: a box of its own, or the one around a turned box's footprint. An invalid
/// box has infinite bounds with the low above the high, which meet no finite ones.
template <class T>
struct Bounds {
  T low_x, low_y, high_x, high_y;
};

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

template <class Real>
constexpr Bounds<Real> empty_bounds() {
  return {kInfinity, kInfinity, -kInfinity, -kInfinity};
}

template <class T>
constexpr Bounds<T> empty_unless(const Truth<T>& valid, const Bounds<T>& bounds) {
  constexpr float kFar = kInfinity;
  return {choose(valid, bounds.low_x, kFar), choose(valid, bounds.low_y, kFar),
          choose(valid, bounds.high_x, -kFar), choose(valid, bounds.high_y, -kFar)};
}

template <class T>
constexpr T area_of(const Bounds<T>& bounds) {
  return (bounds.high_x - bounds.low_x) * (bounds.high_y - bounds.low_y);
}

/// The bounds of an upright box, which is valid if its sides are positive and its area is finite.
template <class T>
constexpr Bounds<T> bounds_of(const Bounds<T>& corners) {
  const T area = area_of(corners);
  return empty_unless<T>((corners.high_x > corners.low_x) & (area > 0) & is_finite(area), corners);
}

template <class T>
constexpr Bounds<T> bounds_of(const Box<T>& box) {
  const T cos = magnitude(box.cos);
  const T sin = magnitude(box.sin);
  const T reach_x = cos * box.half_x + sin * box.half_y;
  const T reach_y = sin * box.half_x + cos * box.half_y;
  return empty_unless<T>(box.half_x > 0,
                         {box.x - reach_x, box.y - reach_y, box.x + reach_x, box.y + reach_y});
}

/// Boxes whose bounds do not meet have no overlap, so a kernel may skip them. Touching counts,
/// since far from the origin a small box's bounds round to one point.
template <class T>
constexpr Truth<T> meet(const Bounds<T>& a, const Bounds<T>& b) {
  return (a.low_x <= b.high_x) & (b.low_x <= a.high_x) & (a.low_y <= b.high_y) &
         (b.low_y <= a.high_y);
}

/// The shape whose every field is `change` of that field of `bounds`.
template <class T, class Change>
constexpr auto map_fields(const Bounds<T>& bounds, const Change& change) {
  return Bounds<decltype(change(bounds.low_x))>{change(bounds.low_x), change(bounds.low_y),
                                                change(bounds.high_x), change(bounds.high_y)};
}

template <class T, class Change>
constexpr auto map_fields(const Box<T>& box, const Change& change) {
  return Box<decltype(change(box.x))>{change(box.x),      change(box.y),      change(box.z),
                                      change(box.half_x), change(box.half_y), change(box.half_z),
                                      change(box.cos),    change(box.sin)};
}

/// The shape in a row of `width` numbers: Bounds for an upright box, and Box for any other.
template <template <class> class Shape, class Real>
constexpr Shape<Real> load_shape(const Real* row, int width) {
  if constexpr (std::is_same_v<Shape<Real>, Bounds<Real>>) {
    return bounds_of(Bounds<Real>{row[0], row[1], row[2], row[3]});
  } else {
    return load_box(row, width);
  }
}

}  // namespace voxops::box_math
