#pragma once

// The one formula for the overlap of two boxes. It lists no vertices and has no tolerance, so
// shared edges and corners are no special case.

#include <cstdint>

#include "voxops/ops/boxes/box.h"

namespace voxops {

/// What the shared area or volume is divided by: the union, the first box's own, or nothing.
enum class OverlapMode : std::uint8_t { iou, iof, intersection };

namespace box_math {

template <class T>
struct Point {
  T x, y;
};

/// A box's centre and heading in the frame of another.
template <class T>
struct Pose {
  T x, y, cos, sin;
};

/// The centres are subtracted first, so the distance from the origin costs no precision.
template <class T>
constexpr Pose<T> pose_in(const Box<T>& frame, const Box<T>& box) {
  const T x = box.x - frame.x;
  const T y = box.y - frame.y;
  const T cos = frame.cos * box.cos + frame.sin * box.sin;
  const T sin = frame.cos * box.sin - frame.sin * box.cos;
  // Equal headings get a cosine of exactly 1, which gives equal boxes an IoU of exactly 1.
  return {x * frame.cos + y * frame.sin, y * frame.cos - x * frame.sin,
          choose((sin != 0) | (cos < 0), cos, 1), sin};
}

/// The length that [-half, half] shares with [centre - reach, centre + reach].
template <class T>
constexpr T shared_length(const T& half, const T& centre, const T& reach) {
  const T length = smaller(half, centre + reach) - larger(-half, centre - reach);
  return smaller(positive_part(length), reach * 2);
}

template <class T>
constexpr T shared_height(const Box<T>& a, const Box<T>& b) {
  return shared_length(a.half_z, b.z - a.z, b.half_z);
}

/// The area of `frame` that lies within the extent of `box` along both of frame's axes.
template <class T>
constexpr T shaded_area(const Box<T>& frame, const Box<T>& box) {
  const Pose<T> pose = pose_in(frame, box);
  const T cos = magnitude(pose.cos);
  const T sin = magnitude(pose.sin);
  return shared_length(frame.half_x, pose.x, cos * box.half_x + sin * box.half_y) *
         shared_length(frame.half_y, pose.y, sin * box.half_x + cos * box.half_y);
}

/// No less than shared_area(), and much cheaper. It is exactly 0 if an axis separates the boxes.
template <class T>
constexpr T shared_area_limit(const Box<T>& a, const Box<T>& b) {
  return choose(meet(bounds_of(a), bounds_of(b)), smaller(shaded_area(a, b), shaded_area(b, a)), 0);
}

/// The integral of y over x along an edge, with both limited to the rectangle of `frame`.
template <class T>
constexpr T edge_integral(const Box<T>& frame, const Point<T>& from, const Point<T>& to) {
  const T start = clamped(from.x, frame.half_x);
  const T stop = clamped(to.x, frame.half_x);
  const T slope = quotient(to.y - from.y, to.x - from.x);
  const T start_y = from.y + (start - from.x) * slope;
  const T stop_y = to.y + (stop - to.x) * slope;
  const T low = smaller(start_y, stop_y);
  const T high = larger(start_y, stop_y);

  // The edge's rise has a part below the rectangle, one within and one above. The mean height is
  // weighted by those parts, so it stays in range however small they are.
  const T& top = frame.half_y;
  const T inner_low = clamped(low, top);
  const T inner_high = clamped(high, top);
  const T below = smaller(high, -top) - smaller(low, -top);
  const T within = inner_high - inner_low;
  const T above = larger(high, top) - larger(low, top);
  const T rise = below + within + above;
  const T weighted = (above - below) * top + within * ((inner_low + inner_high) * 0.5F);
  return (stop - start) * choose(rise > 0, quotient(weighted, rise), inner_low);
}

/// The area that the footprints share. Pressing b's outline into a's rectangle leaves a path that
/// encloses just that area, which is then the sum of four integrals.
template <class T>
constexpr T shared_area(const Box<T>& a, const Box<T>& b) {
  const Pose<T> pose = pose_in(a, b);
  const Point<T> along{pose.cos * b.half_x, pose.sin * b.half_x};
  const Point<T> across{-pose.sin * b.half_y, pose.cos * b.half_y};
  const Point<T> rising{along.x + across.x, along.y + across.y};
  const Point<T> falling{along.x - across.x, along.y - across.y};
  const Point<T> front_left{pose.x + rising.x, pose.y + rising.y};
  const Point<T> front_right{pose.x + falling.x, pose.y + falling.y};
  const Point<T> back_right{pose.x - rising.x, pose.y - rising.y};
  const Point<T> back_left{pose.x - falling.x, pose.y - falling.y};
  const T area =
      (edge_integral(a, front_left, front_right) + edge_integral(a, back_right, back_left)) +
      (edge_integral(a, front_right, back_right) + edge_integral(a, back_left, front_left));
  return smaller(positive_part(area), shared_area_limit(a, b));
}

template <class T>
constexpr T shared_volume(const Box<T>& a, const Box<T>& b) {
  return shared_area(a, b) * shared_height(a, b);
}

/// The overlap of boxes that have the sizes `first` and `second`, and share `shared`. It never
/// falls as `shared` grows, rounding included.
template <class T>
constexpr T overlap_from(const T& shared, const T& first, const T& second, OverlapMode mode) {
  if (mode == OverlapMode::intersection) {
    return choose(shared > 0, shared, 0);
  }
  const T whole = mode == OverlapMode::iou ? first + second - shared : first;
  return choose(shared > 0, quotient(shared, whole), 0);
}

template <class T>
constexpr T overlap(const Box<T>& a, const Box<T>& b, OverlapMode mode) {
  return overlap_from(shared_volume(a, b), volume_of(a), volume_of(b), mode);
}

template <class T>
constexpr T iou(const Box<T>& a, const Box<T>& b) {
  return overlap(a, b, OverlapMode::iou);
}

/// No less than iou(), rounding included, so a kernel may skip a pair that fails by this.
template <class T>
constexpr T iou_limit(const Box<T>& a, const Box<T>& b) {
  return overlap_from(shared_area_limit(a, b) * shared_height(a, b), volume_of(a), volume_of(b),
                      OverlapMode::iou);
}

template <class T>
constexpr T iou(const Bounds<T>& a, const Bounds<T>& b) {
  const T width = positive_part(smaller(a.high_x, b.high_x) - larger(a.low_x, b.low_x));
  const T height = positive_part(smaller(a.high_y, b.high_y) - larger(a.low_y, b.low_y));
  return overlap_from(width * height, area_of(a), area_of(b), OverlapMode::iou);
}

}  // namespace box_math
}  // namespace voxops
