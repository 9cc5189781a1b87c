#pragma once

// A spatial index that a warp reads with one load for each step. Each sample's points are sorted
// along a Hilbert curve and cut into *leaves* of 32, one for each lane. The leaves are level 0 of a
// tree of bounding boxes, in which a node covers 32 consecutive nodes of the level below. Unlike a
// grid with one size of cell, it follows the uneven density of a LiDAR scan.
//
// The order of the points decides only how fast the tree is, and never what is found.

#include "points/points.h"
#include "support/launch.cuh"

namespace voxops::cuda {

inline constexpr int kTreeFanBits = 5;
inline constexpr int kMaxTreeLevels = 6;

/// A place in a leaf. One that is empty, or whose point is not finite, has NaN and the row -1.
template <class Real>
struct alignas(16) TreePoint {
  points::Position<Real> position;
  int row;
};

/// The bounds of some points. Without points, `low` is infinity and `high` its negative.
template <class Real>
struct alignas(16) TreeNode {
  points::Position<Real> low;
  int lowest_row;
  points::Position<Real> high;
  int sample;  ///< only in a leaf; -1 if it belongs to none

  /// No point of the node has a smaller squared distance from `other`. This needs no margin, since
  /// rounding keeps each step of the formula monotonic.
  __device__ Real squared_gap(points::Position<Real> other) const {
    const auto gap = [](Real from, Real to, Real value) {
      return fmax(fmax(from - value, value - to), Real{0});
    };
    return points::squared_length(gap(low.x, high.x, other.x), gap(low.y, high.y, other.y),
                                  gap(low.z, high.z, other.z));
  }
};

template <class Real>
struct PointTree {
  SampleRows rows;
  TreePoint<Real>* points;  ///< 32 for each leaf
  TreeNode<Real>* nodes;    ///< level after level
  int levels;
  std::array<int, kMaxTreeLevels + 1> level_starts;

  constexpr int nodes_in(int level) const { return level_starts[level + 1] - level_starts[level]; }
  constexpr int leaves() const { return nodes_in(0); }

  /// Each sample has room for one leaf that is not full, so no leaf mixes two samples. A node above
  /// the leaves may do so.
  constexpr RowSpan leaves_of(int sample) const {
    const RowSpan span = rows.of(sample);
    const int first = span.begin / kWarpSize + sample;
    return {first, first + ceil_div(span.size(), kWarpSize)};
  }

  /// The index of this lane's point of a leaf.
  __device__ static int64_t place_in(int leaf) { return int64_t{leaf} * kWarpSize + lane_id(); }
};

enum class TreeHeight : std::uint8_t {
  leaves_only,
  /// Up to the first level above the leaves at which at most 32 nodes cover any one sample.
  searchable,
};

/// Builds the tree in the context's scratch memory. The cloud has up to three columns, and at least
/// 32 points for each sample on average.
template <class Real>
PointTree<Real> build_point_tree(Context& context, const PointBatch<Real>& cloud,
                                 TreeHeight height);

}  // namespace voxops::cuda
