#include "points/point_tree.h"

#include <bit>
#include <limits>
#include <numeric>

#include "support/parallel.h"
#include "support/radix_sort.h"

namespace voxops::cpu {
namespace {

using points::Position;

/// The Morton curve through a cubic grid around some points.
class MortonCurve {
 public:
  static constexpr int kKeyBits = 30;

  /// Coordinates are halved, so that no difference between two of them overflows.
  template <class Real>
  explicit MortonCurve(const PointBounds<Real>& bounds)
      : origin_{0.5 * bounds.low.x, 0.5 * bounds.low.y, 0.5 * bounds.low.z},
        side_(std::max({0.5 * bounds.high.x - origin_.x, 0.5 * bounds.high.y - origin_.y,
                        0.5 * bounds.high.z - origin_.z})),
        scale_(side_ > 0 ? std::min(kLastCell / side_, std::numeric_limits<double>::max()) : 0) {}

  bool tells_points_apart() const { return side_ > 0; }

  /// A point that is not finite gets any key.
  template <class Real>
  uint32_t key_of(Position<Real> point) const {
    return spread_cell(point.x, origin_.x) << 2 | spread_cell(point.y, origin_.y) << 1 |
           spread_cell(point.z, origin_.z);
  }

 private:
  static constexpr double kLastCell = (1 << kKeyBits / 3) - 1;

  /// A coordinate's cell, with two zeros between its bits.
  uint32_t spread_cell(double coordinate, double origin) const {
    const double place = (0.5 * coordinate - origin) * scale_;
    uint32_t bits = static_cast<int>(place > 0 ? std::min(place, kLastCell) : 0);
    bits = (bits | bits << 16) & 0x030000FF;
    bits = (bits | bits << 8) & 0x0300F00F;
    bits = (bits | bits << 4) & 0x030C30C3;
    return (bits | bits << 2) & 0x09249249;
  }

  Position<double> origin_;
  double side_;
  double scale_;
};

template <class Real>
PointBounds<Real> bounds_of_rows(const CloudView<Real>& cloud, const int32_t* rows, int size) {
  const Chunks chunks(size);
  std::vector<PointBounds<Real>> parts(chunks.count());
  chunks.for_each([&](Chunk chunk) {
    PointBounds<Real> bounds;
    for (int place = chunk.begin; place < chunk.end; ++place) {
      if (const Position<Real> point = cloud.position(rows[place]); point.is_finite()) {
        bounds.include({point, point});
      }
    }
    parts[chunk.number] = bounds;
  });
  PointBounds<Real> all;
  for (const PointBounds<Real>& part : parts) {
    all.include(part);
  }
  return all;
}

/// Sorts `size` of the cloud's `rows` stably along a curve through their own bounds, and gives them
/// their `keys`. Points that all lie in one place stay as they are.
template <class Real>
void sort_along_curve(const CloudView<Real>& cloud, int32_t* rows, uint32_t* keys, int size) {
  const MortonCurve curve(bounds_of_rows(cloud, rows, size));
  if (!curve.tells_points_apart()) {
    return;
  }
  RadixSorter sorter(size);
  Chunks(size).for_each([=, items = sorter.items()](Chunk chunk) {
    for (int place = chunk.begin; place < chunk.end; ++place) {
      items[place] = {.key = curve.key_of(cloud.position(rows[place])), .row = rows[place]};
    }
  });
  sorter.sort(MortonCurve::kKeyBits);
  Chunks(size, /*cost=*/1).for_each([=, items = sorter.items()](Chunk chunk) {
    for (int place = chunk.begin; place < chunk.end; ++place) {
      keys[place] = items[place].key;
      rows[place] = items[place].row;
    }
  });
}

/// Where the highest bit that differs among `size` sorted keys changes, or else their middle.
int cut_among(const uint32_t* keys, int size) {
  const uint32_t bit = std::bit_floor(keys[0] ^ keys[size - 1]);
  if (bit == 0) {
    return size / 2;
  }
  const auto is_before = [bit](uint32_t key) { return (key & bit) == 0; };
  return static_cast<int>(std::partition_point(keys, keys + size, is_before) - keys);
}

}  // namespace

template <class Real>
PointTree<Real>::PointTree(const CloudView<Real>& cloud, int leaf_size)
    : rows_(cloud.size + kPadding),
      x_(cloud.size + kPadding),
      y_(cloud.size + kPadding),
      z_(cloud.size + kPadding) {
  std::iota(rows_.data(), rows_.data() + cloud.size + kPadding, 0);
  for (int place = cloud.size; place < cloud.size + kPadding; ++place) {
    set_position(place, {});
  }
  split_nodes(cloud, leaf_size);
  Chunks(std::ssize(nodes_), /*cost=*/2 * int64_t{leaf_size}).for_each([&](Chunk chunk) {
    for (int node = chunk.begin; node < chunk.end; ++node) {
      if (nodes_[node].is_leaf()) {
        fill_leaf(cloud, nodes_[node]);
      }
    }
  });
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    for (int side = 0; side < 2 && !node->is_leaf(); ++side) {
      const Node& child = nodes_[node->first_child + side];
      node->bounds.include(child.bounds);
      node->lowest_row = std::min(node->lowest_row, child.lowest_row);
    }
  }
}

template <class Real>
void PointTree<Real>::split_nodes(const CloudView<Real>& cloud, int leaf_size) {
  std::vector<uint32_t> keys(cloud.size);  // They start out equal, so the root is sorted too.
  nodes_.push_back({.places = {.begin = 0, .end = cloud.size}});
  // Depth first, so that nodes which lie close in space do so in memory.
  std::vector<int> unsplit{0};
  while (!unsplit.empty()) {
    const int node = unsplit.back();
    unsplit.pop_back();
    const auto [begin, end] = nodes_[node].places;
    if (end - begin <= leaf_size) {
      continue;
    }
    if (keys[begin] == keys[end - 1]) {
      sort_along_curve(cloud, rows_.data() + begin, keys.data() + begin, end - begin);
    }
    const int cut = begin + cut_among(keys.data() + begin, end - begin);
    const auto first_child = static_cast<int>(nodes_.size());
    nodes_[node].first_child = first_child;
    nodes_.push_back({.places = {.begin = begin, .end = cut}});
    nodes_.push_back({.places = {.begin = cut, .end = end}});
    unsplit.push_back(first_child + 1);
    unsplit.push_back(first_child);
  }
}

template <class Real>
void PointTree<Real>::fill_leaf(const CloudView<Real>& cloud, Node& leaf) {
  constexpr Real kInfinite = points::kInfinite<Real>;
  PointBounds<Real> bounds;
  int lowest_row = INT32_MAX;
  for (int place = leaf.places.begin; place < leaf.places.end; ++place) {
    const int row = rows_.data()[place];
    if (const Position<Real> point = cloud.position(row); point.is_finite()) {
      set_position(place, point);
      bounds.include({point, point});
      lowest_row = std::min(lowest_row, row);
    } else {
      set_position(place, {kInfinite, kInfinite, kInfinite});
    }
  }
  leaf.bounds = bounds;
  leaf.lowest_row = lowest_row;
}

template <class Real>
void PointTree<Real>::set_position(int place, Position<Real> point) {
  x_.data()[place] = point.x;
  y_.data()[place] = point.y;
  z_.data()[place] = point.z;
}

template class PointTree<float>;
template class PointTree<double>;

}  // namespace voxops::cpu
