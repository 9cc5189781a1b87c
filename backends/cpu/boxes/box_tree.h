#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "boxes/lanes.h"

namespace voxops::cpu {

/// A k-d tree that finds the boxes near another. A leaf is one group of lanes.
template <template <class> class Shape, class Real>
class BoxTree {
 public:
  using Bounds = box_math::Bounds<Real>;

  /// Unused lanes hold an invalid box, and the number -1.
  struct Leaf {
    ShapeLanes<Shape, Real> shapes;
    LaneValues<int32_t> numbers{};  ///< places among the constructor's shapes
  };

  /// Invalid boxes are left out, since they meet nothing.
  explicit BoxTree(std::span<const Shape<Real>> shapes) {
    std::vector<Entry> entries;
    entries.reserve(shapes.size());
    for (size_t number = 0; number < shapes.size(); ++number) {
      if (const Bounds bounds = bounds_of(shapes[number]); meet(bounds, bounds)) {
        entries.push_back({{bounds.low_x, bounds.low_y}, static_cast<int32_t>(number)});
      }
    }
    const size_t leaves = (entries.size() + kBoxLanes - 1) / kBoxLanes;
    leaves_.reserve(leaves);
    nodes_.reserve(2 * leaves);
    if (leaves > 0) {
      add_subtree(entries, shapes);
    }
  }

  const std::vector<Leaf>& leaves() const { return leaves_; }

  /// Calls `visit` with the index of each leaf that may hold a box whose bounds meet `bounds`.
  template <class Visit>
  void for_each_leaf_near(const Bounds& bounds, const Visit& visit) const {
    for (size_t index = 0; index < nodes_.size();) {
      const Node& node = nodes_[index];
      if (!meet(node.bounds, bounds)) {
        index = node.end;
        continue;
      }
      if (node.leaf >= 0) {
        visit(node.leaf);
      }
      ++index;
    }
  }

 private:
  struct Entry {
    std::array<Real, 2> corner;
    int32_t number;
  };

  /// Nodes lie in depth-first order, so a search needs no stack.
  struct Node {
    Bounds bounds;
    int32_t end;   ///< the first node after its subtree
    int32_t leaf;  ///< -1 for a branch
  };

  static Bounds united(const Bounds& a, const Bounds& b) {
    return {std::min(a.low_x, b.low_x), std::min(a.low_y, b.low_y), std::max(a.high_x, b.high_x),
            std::max(a.high_y, b.high_y)};
  }

  static int wider_axis(std::span<const Entry> entries) {
    Bounds all = box_math::empty_bounds<Real>();
    for (const auto& [corner, number] : entries) {
      all = united(all, {corner[0], corner[1], corner[0], corner[1]});
    }
    return all.high_y - all.low_y > all.high_x - all.low_x ? 1 : 0;
  }

  Bounds add_leaf(std::span<const Entry> entries, std::span<const Shape<Real>> shapes) {
    Leaf& leaf = leaves_.emplace_back();
    leaf.numbers.fill(-1);
    Bounds bounds = box_math::empty_bounds<Real>();
    for (size_t lane = 0; lane < entries.size(); ++lane) {
      const Shape<Real>& shape = shapes[entries[lane].number];
      leaf.shapes.set(lane, shape);
      leaf.numbers[lane] = entries[lane].number;
      bounds = united(bounds, bounds_of(shape));
    }
    return bounds;
  }

  /// Splits at a multiple of kBoxLanes near the median, so that only the last leaf is not full.
  Bounds add_subtree(std::span<Entry> entries, std::span<const Shape<Real>> shapes) {
    const size_t index = nodes_.size();
    nodes_.emplace_back();
    Node node{.bounds = {}, .end = 0, .leaf = -1};
    if (entries.size() <= kBoxLanes) {
      node.leaf = static_cast<int32_t>(leaves_.size());
      node.bounds = add_leaf(entries, shapes);
    } else {
      const size_t half = (entries.size() + kBoxLanes - 1) / kBoxLanes / 2 * kBoxLanes;
      const int axis = wider_axis(entries);
      std::ranges::nth_element(entries, entries.begin() + half, {},
                               [axis](const Entry& entry) { return entry.corner[axis]; });
      const Bounds lower = add_subtree(entries.first(half), shapes);
      node.bounds = united(lower, add_subtree(entries.subspan(half), shapes));
    }
    node.end = static_cast<int32_t>(nodes_.size());
    nodes_[index] = node;
    return node.bounds;
  }

  std::vector<Node> nodes_;
  std::vector<Leaf> leaves_;
};

}  // namespace voxops::cpu
