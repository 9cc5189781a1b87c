#pragma once

#include <cstdint>
#include <vector>

#include "points/point_tree.h"
#include "points/ranked_row.h"
#include "support/parallel.h"
#include "support/simd.h"

namespace voxops::cpu {

/// Lowers each of `size` distances `nearest` to distance_at(i), unless that is NaN. Returns the
/// largest that results, with the lowest row_at(i) that has it. A distance is -1 for a point that
/// takes no part, and the result's is -1 if none does.
template <class Real, class DistanceAt, class RowAt>
RankedRow<Real> lower_and_find_farthest(Real* nearest, int size, const DistanceAt& distance_at,
                                        const RowAt& row_at) {
  auto largest = ordered_bits(Real{-1});
  for (int i = 0; i < size; ++i) {
    const Real distance = distance_at(i);
    const Real before = nearest[i];
    const Real after = distance < before ? distance : before;
    nearest[i] = after;
    largest = std::max(largest, ordered_bits(after));
  }
  int32_t lowest = INT32_MAX;
  for (int i = 0; i < size; ++i) {
    const int32_t row = row_at(i);
    lowest = std::min(lowest, select(ordered_bits(nearest[i]) == largest, row, INT32_MAX));
  }
  return {.score = std::bit_cast<Real>(largest), .row = lowest};
}

/// Farthest point sampling of one sample. Each node of a tree knows its point that is farthest from
/// all picks. A new pick can change a node only if it comes nearer to the node's box than that.
template <class Real>
class TreeSampler {
 public:
  TreeSampler(const CloudView<Real>& cloud, int leaf_size)
      : tree_(cloud, leaf_size), states_(tree_.nodes().size()), nearest_(lay_out_leaves()) {
    for (size_t number = 0; number < states_.size(); ++number) {
      const Node& node = tree_.nodes()[number];
      const bool has_points = node.lowest_row != INT32_MAX;
      states_[number].farthest = {has_points ? points::kInfinite<Real> : -1, node.lowest_row};
      if (node.is_leaf()) {
        start_leaf(node, nearest_.data() + states_[number].first_distance);
      }
    }
  }

  /// The next pick, with its distance. That is -1 if there is no point to pick.
  RankedRow<Real> farthest() const { return states_[0].farthest; }

  void add_pick(points::Position<Real> pick) {
    const int64_t points_reached = find_reached_nodes(pick);
    const auto leaves = std::ssize(reached_leaves_);
    // Only the first picks of a large sample reach so many points that threads share them.
    Chunks(leaves, points_reached / (2 * leaves + 1)).for_each([&](Chunk chunk) {
      vectorized([&] {
        for (int i = chunk.begin; i < chunk.end; ++i) {
          update_leaf(reached_leaves_[i], pick);
        }
      });
    });
    for (auto parent = reached_parents_.rbegin(); parent != reached_parents_.rend(); ++parent) {
      const int first_child = tree_.nodes()[*parent].first_child;
      const RankedRow<Real> one = states_[first_child].farthest;
      const RankedRow<Real> other = states_[first_child + 1].farthest;
      // The larger distance wins, and then the lower row.
      const bool is_other =
          RankedRow<Real>{-other.score, other.row} < RankedRow<Real>{-one.score, one.row};
      states_[*parent].farthest = states_[first_child + static_cast<int>(is_other)].farthest;
    }
  }

 private:
  using Node = typename PointTree<Real>::Node;

  struct NodeState {
    RankedRow<Real> farthest;
    int64_t first_distance;  ///< where a leaf's distances start in nearest_
  };

  /// A leaf's distances fill whole vectors.
  static int padded_size(const Node& leaf) {
    constexpr int kUnit = PointTree<Real>::kPadding;
    return (leaf.places.size() + kUnit - 1) / kUnit * kUnit;
  }

  /// Returns the number of distances in all.
  int64_t lay_out_leaves() {
    int64_t total = 0;
    for (size_t number = 0; number < states_.size(); ++number) {
      states_[number].first_distance = total;
      total += tree_.nodes()[number].is_leaf() ? padded_size(tree_.nodes()[number]) : 0;
    }
    return total;
  }

  void start_leaf(const Node& leaf, Real* nearest) const {
    constexpr Real kInfinite = points::kInfinite<Real>;
    for (int i = 0; i < leaf.places.size(); ++i) {
      nearest[i] = tree_.position(leaf.places.begin + i).x < kInfinite ? kInfinite : -1;
    }
    std::fill(nearest + leaf.places.size(), nearest + padded_size(leaf), -1);
  }

  /// Lists the nodes that the pick may change, with parents before their children. Returns the
  /// number of points in those leaves.
  int64_t find_reached_nodes(points::Position<Real> pick) {
    reached_parents_.clear();
    reached_leaves_.clear();
    int64_t points_reached = 0;
    const auto visit = [&](int number) {
      const Node& node = tree_.nodes()[number];
      if (node.bounds.squared_distance_to(pick) < states_[number].farthest.score) {
        (node.is_leaf() ? reached_leaves_ : reached_parents_).push_back(number);
        points_reached += node.is_leaf() ? node.places.size() : 0;
      }
    };
    visit(0);
    for (size_t i = 0; i < reached_parents_.size(); ++i) {
      const int first_child = tree_.nodes()[reached_parents_[i]].first_child;
      visit(first_child);
      visit(first_child + 1);
    }
    return points_reached;
  }

  void update_leaf(int number, points::Position<Real> pick) {
    const Node& leaf = tree_.nodes()[number];
    const int64_t first = leaf.places.begin;
    states_[number].farthest = lower_and_find_farthest(
        nearest_.data() + states_[number].first_distance, padded_size(leaf),
        [&](int i) { return points::squared_distance(tree_.position(first + i), pick); },
        [rows = tree_.rows() + first](int i) { return rows[i]; });
  }

  PointTree<Real> tree_;
  std::vector<NodeState> states_;
  Buffer<Real> nearest_;  ///< each point's squared distance to its nearest pick
  std::vector<int> reached_parents_;
  std::vector<int> reached_leaves_;
};

}  // namespace voxops::cpu
