#pragma once

// The gradient of the overlap. When a box moves, the shared area grows by the length of each of its
// edges that lies inside the other box, times the speed of that edge outwards.

#include "voxops/ops/boxes/overlap_formula.h"

namespace voxops::box_math {

/// `value` if `position` is below `limit`, and 0 if it is above. At the limit it is half: a face
/// that two boxes share then counts once in all, and equal boxes have an IoU gradient of 0.
template <class T>
constexpr T if_below(const T& position, const T& limit, const T& value) {
  return choose(position < limit, value, choose(position == limit, value * 0.5F, 0));
}

/// A part of an edge, as distances from the edge's middle.
template <class T>
struct Stretch {
  T start, stop;
};

/// The part of `stretch` on which |middle + distance * step| <= half. A step of 0 keeps it whole.
template <class T>
constexpr Stretch<T> cut_to_slab(const Stretch<T>& stretch, const T& middle, const T& step,
                                 const T& half) {
  const T one = quotient(-half - middle, step);
  const T other = quotient(half - middle, step);
  return {choose(step != 0, larger(stretch.start, smaller(one, other)), stretch.start),
          choose(step != 0, smaller(stretch.stop, larger(one, other)), stretch.stop)};
}

/// The part of an edge inside a rectangle. `moment` is its length times its mean distance.
template <class T>
struct InnerEdge {
  T length, moment;
};

/// For the edge that lies `depth` from the centre of `pose` in the direction `normal`, and reaches
/// `half` to either side. Distances along it rise anticlockwise.
template <class T>
constexpr InnerEdge<T> edge_inside(const Box<T>& frame, const Pose<T>& pose, const Point<T>& normal,
                                   const T& depth, const T& half) {
  const Point<T> middle{pose.x + normal.x * depth, pose.y + normal.y * depth};
  const Point<T> step{-normal.y, normal.x};
  const Stretch<T> inside =
      cut_to_slab(cut_to_slab<T>({-half, half}, middle.x, step.x, frame.half_x), middle.y, step.y,
                  frame.half_y);
  T length = positive_part(inside.stop - inside.start);
  length = choose(step.x != 0, length, if_below(magnitude(middle.x), frame.half_x, length));
  length = choose(step.y != 0, length, if_below(magnitude(middle.y), frame.half_y, length));
  return {length, choose(length > 0, length * ((inside.start + inside.stop) * 0.5F), 0)};
}

/// The gradient of a loss for the columns of `own`, from its gradients for the area and the height
/// that are shared with `other`, and for its own volume.
template <class T>
constexpr Columns<T> column_gradients(const Box<T>& own, const Box<T>& other, const T& by_area,
                                      const T& by_height, const T& by_volume) {
  const Pose<T> pose = pose_in(other, own);
  const auto front = edge_inside(other, pose, {pose.cos, pose.sin}, own.half_x, own.half_y);
  const auto left = edge_inside(other, pose, {-pose.sin, pose.cos}, own.half_y, own.half_x);
  const auto back = edge_inside(other, pose, {-pose.cos, -pose.sin}, own.half_x, own.half_y);
  const auto right = edge_inside(other, pose, {pose.sin, -pose.cos}, own.half_y, own.half_x);
  const T forwards = (front.length - back.length) * by_area;
  const T leftwards = (left.length - right.length) * by_area;

  const T lift = own.z - other.z;
  const T top = if_below(own.half_z + lift, other.half_z, by_height);
  const T bottom = if_below(own.half_z - lift, other.half_z, by_height);

  const T dx = own.half_x * 2;
  const T dy = own.half_y * 2;
  const T dz = own.half_z * 2;
  return {forwards * own.cos - leftwards * own.sin,
          forwards * own.sin + leftwards * own.cos,
          top - bottom,
          (front.length + back.length) * 0.5F * by_area + dy * dz * by_volume,
          (left.length + right.length) * 0.5F * by_area + dx * dz * by_volume,
          (top + bottom) * 0.5F + dx * dy * by_volume,
          -((front.moment + back.moment) + (left.moment + right.moment)) * by_area};
}

template <class T>
struct PairGradients {
  Columns<T> first, second;
};

/// The gradients of `grad` times overlap(a, b, mode). They are 0 where the boxes share nothing.
template <class T>
constexpr PairGradients<T> overlap_gradients(const Box<T>& a, const Box<T>& b, OverlapMode mode,
                                             const T& grad) {
  const T area = shared_area(a, b);
  const T height = shared_height(a, b);
  const T shared = area * height;
  const T upstream = choose(shared > 0, grad, 0);

  T by_shared = upstream;
  T by_first_volume = upstream * 0;
  T by_second_volume = by_first_volume;
  if (mode != OverlapMode::intersection) {
    const T whole = mode == OverlapMode::iou ? volume_of(a) + volume_of(b) - shared : volume_of(a);
    by_shared = quotient(upstream, whole);
    by_first_volume = -by_shared * quotient(shared, whole);
    if (mode == OverlapMode::iou) {
      by_second_volume = by_first_volume;
      by_shared = by_shared - by_first_volume;
    }
  }
  const T by_area = by_shared * height;
  const T by_height = by_shared * area;
  return {column_gradients(a, b, by_area, by_height, by_first_volume),
          column_gradients(b, a, by_area, by_height, by_second_volume)};
}

/// Writes the gradients of a row of 5 or 7 numbers.
template <class Real>
constexpr void store_columns(const Columns<Real>& columns, Real* row, int width) {
  if (width == kBoxColumns) {
    for (int column = 0; column < kBoxColumns; ++column) {
      row[column] = columns[column];
    }
  } else {
    for (int column = 0; column < kRectangleColumns; ++column) {
      row[column] = columns[box_column(column, kRectangleColumns)];
    }
  }
}

}  // namespace voxops::box_math
