#pragma once

// The two ways to fill a packet's shortlists: from a tree, and from all points.

#include <algorithm>
#include <array>
#include <numeric>
#include <queue>
#include <vector>

#include "points/point_tree.h"
#include "points/shortlists.h"

namespace voxops::cpu {

/// Visits the nodes of a tree, the most promising first, for queries that lie close together.
template <class Real>
class TreeWalk {
 public:
  static constexpr int kLeafSize = Candidates<Real>::kMost;

  /// The `queries` are a tree too, for the sake of its order.
  TreeWalk(const PointTree<Real>& points, const PointTree<Real>& queries)
      : points_(points), queries_(queries) {}

  int query_at(int place) const { return queries_.rows()[place]; }

  /// Lanes that `places` leaves over repeat its last query.
  void search(RowSpan places, Shortlists<Real>& lists) {
    for (int lane = 0; lane < kPacketSize; ++lane) {
      const auto [x, y, z] = queries_.position(std::min(places.begin + lane, places.end - 1));
      x_[lane] = x;
      y_[lane] = y;
      z_[lane] = z;
    }
    consider(0, lists);
    while (!waiting_.empty()) {
      const Node& node = points_.nodes()[waiting_.top().node];
      waiting_.pop();
      if (promise_of(node, lists) == points::kInfinite<Real>) {
        continue;  // The lists have improved since the node was queued.
      }
      if (node.is_leaf()) {
        offer_leaf(node, lists);
      } else {
        consider(node.first_child, lists);
        consider(node.first_child + 1, lists);
      }
    }
  }

 private:
  using Node = typename PointTree<Real>::Node;

  struct WaitingNode {
    RankedRow<Real> promise;
    int node;

    bool operator<(const WaitingNode& other) const { return other.promise < promise; }
  };

  points::Position<Real> query(int lane) const { return {x_[lane], y_[lane], z_[lane]}; }

  Real promise_of(const Node& node, const Shortlists<Real>& lists) const {
    const PointBounds<Real> bounds = node.bounds;
    return lists.promise_of([&](int lane) { return bounds.squared_distance_to(query(lane)); },
                            node.lowest_row);
  }

  void consider(int number, const Shortlists<Real>& lists) {
    const Node& node = points_.nodes()[number];
    if (const Real promise = promise_of(node, lists); promise < points::kInfinite<Real>) {
      waiting_.push({.promise = {promise, node.lowest_row}, .node = number});
    }
  }

  void offer_leaf(const Node& leaf, Shortlists<Real>& lists) const {
    Candidates<Real> candidates;
    candidates.count = leaf.places.size();
    for (int i = 0; i < candidates.count; ++i) {
      const points::Position<Real> point = points_.position(leaf.places.begin + i);
      candidates.rows[i] = points_.rows()[leaf.places.begin + i];
      for_each_lane([&](int lane) {
        candidates.distances[i][lane] = points::squared_distance(query(lane), point);
      });
    }
    lists.offer(candidates);
  }

  PerQuery<Real> x_;
  PerQuery<Real> y_;
  PerQuery<Real> z_;
  const PointTree<Real>& points_;
  const PointTree<Real>& queries_;
  std::priority_queue<WaitingNode> waiting_;
};

/// Compares queries with all points, in any number of columns.
template <class Real>
class FullScan {
 public:
  FullScan(const CloudView<Real>& points, const CloudView<Real>& queries)
      : points_(points), queries_(queries), packet_(queries.columns) {}

  int query_at(int place) const { return place; }

  /// Lanes that `places` leaves over repeat its last query.
  void search(RowSpan places, Shortlists<Real>& lists) {
    for (int lane = 0; lane < kPacketSize; ++lane) {
      const Real* query = queries_.row(std::min(places.begin + lane, places.end - 1));
      for (int column = 0; column < queries_.columns; ++column) {
        packet_[column][lane] = query[column];
      }
    }
    Candidates<Real> candidates;
    for (int first = 0; first < points_.size; first += Candidates<Real>::kMost) {
      candidates.count = std::min(Candidates<Real>::kMost, points_.size - first);
      std::iota(candidates.rows.begin(), candidates.rows.end(), first);
      for (int i = 0; i < candidates.count; i += kPointsAtOnce) {
        measure(first + i, &candidates.distances[i]);
      }
      lists.offer(candidates);
    }
  }

 private:
  /// Each sum waits for its last addition, so several are needed to keep the processor busy.
  static constexpr int kPointsAtOnce = 4;

  /// The distances of kPointsAtOnce points from the row `first` on. The last point repeats.
  void measure(int first, PerQuery<Real>* distances) const {
    std::array<const Real*, kPointsAtOnce> rows{};
    for (int i = 0; i < kPointsAtOnce; ++i) {
      rows[i] = points_.row(std::min(first + i, points_.size - 1));
    }
    std::array<PerQuery<Real>, kPointsAtOnce> sums{};
    for (int column = 0; column < points_.columns; ++column) {
      const PerQuery<Real>& queries = packet_[column];
#pragma GCC unroll 4
      for (int i = 0; i < kPointsAtOnce; ++i) {
        const Real coordinate = rows[i][column];
        for_each_lane([&](int lane) {
          const Real difference = queries[lane] - coordinate;
          sums[i][lane] += difference * difference;
        });
      }
    }
    std::ranges::copy(sums, distances);
  }

  CloudView<Real> points_;
  CloudView<Real> queries_;
  std::vector<PerQuery<Real>> packet_;  ///< for each column
};

}  // namespace voxops::cpu
