#pragma once

// The spatial index that sampling and search share: a binary tree of boxes over one sample's
// points.
//
// The points are sorted along a Morton curve, and a node is cut where the leading bit of its keys
// changes. That gives the boxes of a k-d tree with midpoint cuts for the price of one radix sort. A
// node whose points share one key is sorted again on a grid of its own, so neither a far outlier
// nor a dense cluster spoils the tree.

#include <algorithm>
#include <cstdint>
#include <vector>

#include "support/memory.h"
#include "voxops/ops/common/sample_rows.h"
#include "voxops/ops/points/distance.h"

namespace voxops::cpu {

/// The box around some points. It starts out empty, and then lies infinitely far from every point.
template <class Real>
struct PointBounds {
  using Position = points::Position<Real>;
  static constexpr Real kInfinite = points::kInfinite<Real>;

  Position low{kInfinite, kInfinite, kInfinite};
  Position high{-kInfinite, -kInfinite, -kInfinite};

  void include(const PointBounds& other) {
    low = {std::min(low.x, other.low.x), std::min(low.y, other.low.y),
           std::min(low.z, other.low.z)};
    high = {std::max(high.x, other.high.x), std::max(high.y, other.high.y),
            std::max(high.z, other.high.z)};
  }

  /// Rounding is monotonic, so no point in the box has a smaller squared distance, bit for bit.
  Real squared_distance_to(Position point) const {
    const auto gap = [](Real at, Real from, Real to) {
      const Real below = from - at;
      const Real above = at - to;
      const Real outside = below > above ? below : above;
      return outside < 0 ? 0 : outside;
    };
    return points::squared_length(gap(point.x, low.x, high.x), gap(point.y, low.y, high.y),
                                  gap(point.z, low.z, high.z));
  }
};

/// A matrix of positions.
template <class Real>
struct CloudView {
  const Real* values;
  int size;
  int columns;

  const Real* row(int number) const { return values + int64_t{number} * columns; }
  CloudView part(RowSpan rows) const { return {row(rows.begin), rows.size(), columns}; }

  /// Only for up to three columns.
  points::Position<Real> position(int number) const {
    return points::Position<Real>::of(row(number), columns);
  }

  bool operator==(const CloudView&) const = default;
};

/// A *place* is a point's number in the tree's order, and a *row* its number in the sample.
template <class Real>
class PointTree {
 public:
  /// So many places after the last one may be read, which lets loops run in whole vectors.
  static constexpr int kPadding = 16;

  struct Node {
    PointBounds<Real> bounds{};  ///< of its finite points
    RowSpan places;
    int lowest_row = INT32_MAX;
    int first_child = 0;  ///< the other child follows it

    bool is_leaf() const { return first_child == 0; }
  };

  /// `cloud` has 1 to 3 columns. A leaf gets at most `leaf_size` points. Inside with_team(), all
  /// threads help.
  PointTree(const CloudView<Real>& cloud, int leaf_size);

  /// The root is first, and children come after their parents.
  const std::vector<Node>& nodes() const { return nodes_; }

  const int32_t* rows() const { return rows_.data(); }

  /// A point that is not finite has infinity in all three.
  points::Position<Real> position(int64_t place) const {
    return {x_.data()[place], y_.data()[place], z_.data()[place]};
  }

 private:
  void split_nodes(const CloudView<Real>& cloud, int leaf_size);
  void fill_leaf(const CloudView<Real>& cloud, Node& leaf);
  void set_position(int place, points::Position<Real> point);

  std::vector<Node> nodes_;
  Buffer<int32_t> rows_;
  Buffer<Real> x_;
  Buffer<Real> y_;
  Buffer<Real> z_;
};

}  // namespace voxops::cpu
