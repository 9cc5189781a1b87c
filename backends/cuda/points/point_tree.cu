#include <bit>
#include <utility>

#include "points/point_tree.cuh"
#include "support/radix_sort.cuh"
#include "support/warp.cuh"

namespace voxops::cuda {
namespace {

using points::kInfinite;
using points::Position;

template <class Real>
__device__ TreeNode<Real> empty_tree_node() {
  constexpr Real kFar = kInfinite<Real>;
  return {.low = {kFar, kFar, kFar}, .lowest_row = INT32_MAX, .high = {-kFar, -kFar, -kFar}};
}

template <class Real>
__device__ TreeNode<Real> node_around(Position<Real> point, int row) {
  return point.is_finite() ? TreeNode<Real>{.low = point, .lowest_row = row, .high = point}
                           : empty_tree_node<Real>();
}

struct JoinNodes {
  template <class Node>
  __device__ Node operator()(const Node& a, const Node& b) const {
    return {.low = {fmin(a.low.x, b.low.x), fmin(a.low.y, b.low.y), fmin(a.low.z, b.low.z)},
            .lowest_row = min(a.lowest_row, b.lowest_row),
            .high = {fmax(a.high.x, b.high.x), fmax(a.high.y, b.high.y), fmax(a.high.z, b.high.z)}};
  }
};

/// The box that a sample's curve fills. Points outside it go to the cells at its border.
///
/// The curve is Hilbert's in the plane of the two longer sides. It makes no jumps, so a search
/// visits a third fewer leaves than with Morton's. The short side is halved only where a cell has
/// become thinner than it, so a flat scan spends few bits on its height.
template <class Real>
struct CurveBox {
  Position<Real> centre;
  Position<float> half_size;

  /// The first `bits` bits of the point's place on the curve.
  __device__ uint32_t code_of(Position<Real> point, int bits) const {
    // The offsets from the centre of the current cell, with z along the short side.
    float x = static_cast<float>(point.x - centre.x);
    float y = static_cast<float>(point.y - centre.y);
    float z = static_cast<float>(point.z - centre.z);
    float half_side = fmaxf(fmaxf(half_size.x, half_size.y), half_size.z);
    float half_height = fminf(fminf(half_size.x, half_size.y), half_size.z);
    if (half_height != half_size.z) {
      std::swap(half_height == half_size.x ? x : y, z);
    }
    const auto enter_half = [](float& offset, float half) {
      const bool is_upper = offset >= 0;
      offset += is_upper ? -half : half;
      return is_upper;
    };

    uint64_t code = 0;
    int length = 0;
    while (length < bits) {
      if (half_height > half_side) {
        half_height /= 2;
        code = code << 1 | (enter_half(z, half_height) ? 1U : 0U);
        length += 1;
        continue;
      }
      half_side /= 2;
      const bool is_right = enter_half(x, half_side);
      const bool is_top = enter_half(y, half_side);
      code = code << 2 | (is_right ? 2U : 0U) | (is_right != is_top ? 1U : 0U);
      length += 2;
      if (!is_top) {  // The first and the last quadrant hold mirror images of the curve.
        std::swap(x, y);
        x = is_right ? -x : x;
        y = is_right ? -y : y;
      }
    }
    return static_cast<uint32_t>(code >> (length - bits));
  }
};

/// The largest of the lanes' values once a quarter of them have been dropped from the top.
template <class Real>
__device__ Real upper_quartile_in_warp(Real value) {
  int larger = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const Real other = from_lane(value, lane);
    larger += other > value || (other == value && lane < lane_id()) ? 1 : 0;
  }
  return from_lane(value, __ffs(__ballot_sync(kFullWarp, larger == kWarpSize / 4)) - 1);
}

/// One far outlier would stretch the true bounds until all other points shared a cell. So each lane
/// bounds a few scattered points, and the lanes with the widest bounds are left out.
template <class Real>
__device__ CurveBox<Real> estimate_curve_box(const PointBatch<Real>& cloud, RowSpan rows) {
  constexpr int kProbesPerLane = 16;
  constexpr uint32_t kGoldenRatio = 0x9E3779B9;  // Its multiples avoid the period of any lattice.
  constexpr float kMargin = 1.5F;
  TreeNode<Real> probed = empty_tree_node<Real>();
#pragma unroll 8
  for (int probe = 0; probe < kProbesPerLane; ++probe) {
    const uint32_t fraction = (lane_id() * kProbesPerLane + probe) * kGoldenRatio;
    const int row = rows.begin + static_cast<int>(__umulhi(fraction, rows.size()));
    probed = JoinNodes{}(probed, node_around(cloud.position(row), row));
  }
  CurveBox<Real> box;
  const auto fit = [](Real low, Real high, Real& centre, float& half_size) {
    const Real half_low = -upper_quartile_in_warp(-low) / 2;
    const Real half_high = upper_quartile_in_warp(high) / 2;
    centre = half_low + half_high;
    half_size = static_cast<float>(half_high - half_low) * kMargin;
  };
  fit(probed.low.x, probed.high.x, box.centre.x, box.half_size.x);
  fit(probed.low.y, probed.high.y, box.centre.y, box.half_size.y);
  fit(probed.low.z, probed.high.z, box.centre.z, box.half_size.z);
  return box;
}

/// A point's sort key is its sample, followed by its place on the curve.
struct SortKeyBits {
  int of_key;
  int of_code;
};

/// The last sample whose leaves start at or before `leaf`, or 0.
template <class Real>
__device__ int sample_before_leaf(const PointTree<Real>& tree, int leaf) {
  int low = 0;
  int high = tree.rows.samples - 1;
  while (low < high) {
    const int middle = high - (high - low) / 2;
    if (tree.rows.start_of(middle) / kWarpSize + middle <= leaf) {
      low = middle;
    } else {
      high = middle - 1;
    }
  }
  return low;
}

/// Writes a leaf's points and its node. A sample's points lie in `sorted` just where its rows lie
/// in the cloud. Called by the whole warp.
template <class Real>
__device__ void fill_tree_leaf(const PointBatch<Real>& cloud, const KeyedRow* sorted,
                               const PointTree<Real>& tree, int leaf) {
  constexpr Real kNan = std::numeric_limits<Real>::quiet_NaN();
  const int sample = sample_before_leaf(tree, leaf);
  const RowSpan leaves = tree.leaves_of(sample);
  const RowSpan rows = tree.rows.of(sample);
  TreePoint<Real> point{.position = {kNan, kNan, kNan}, .row = -1};
  const int64_t place = rows.begin + PointTree<Real>::place_in(leaf - leaves.begin);
  if (leaves.has(leaf) && place < rows.end) {
    const int row = sorted[place].row;
    if (const Position<Real> position = cloud.position(row); position.is_finite()) {
      point = {.position = position, .row = row};
    }
  }
  tree.points[PointTree<Real>::place_in(leaf)] = point;
  TreeNode<Real> node = combine_in_warp(node_around(point.position, point.row), JoinNodes{});
  node.sample = leaves.has(leaf) ? sample : -1;
  if (lane_id() == 0) {
    tree.nodes[leaf] = node;
  }
}

/// Builds the whole tree: it fits a curve to each sample, sorts the points along it, fills the
/// leaves, and joins the nodes level by level.
template <class Real>
VOXOPS_COOPERATIVE void sort_into_tree(PointBatch<Real> cloud, CurveBox<Real>* boxes,
                                       SortKeyBits bits, RadixSorter sorter,
                                       const __grid_constant__ PointTree<Real> tree) {
  for_each_warp_item(cloud.rows.samples, [&](int sample) {
    if (const RowSpan rows = cloud.rows.of(sample); rows.size() > 0) {
      const CurveBox<Real> box = estimate_curve_box(cloud, rows);
      if (lane_id() == 0) {
        boxes[sample] = box;
      }
    }
  });
  grid_barrier();

  WarpShare(cloud.rows.rows).for_each([&](int row) {
    // The sort is stable, so rows before and after all samples stay where they are.
    uint64_t key = row < cloud.rows.start_of(0) ? 0 : UINT32_MAX;
    if (const int sample = cloud.rows.sample_with(row); sample >= 0) {
      key = static_cast<uint64_t>(sample) << bits.of_code |
            boxes[sample].code_of(cloud.position(row), bits.of_code);
    }
    sorter.items()[row] = {.key = static_cast<uint32_t>(key), .row = row};
  });
  sorter.sort(bits.of_key);

  for_each_warp_item(tree.leaves(),
                     [&](int leaf) { fill_tree_leaf(cloud, sorter.items(), tree, leaf); });
  for (int level = 1; level < tree.levels; ++level) {
    grid_barrier();
    for_each_warp_item(tree.nodes_in(level), [&](int node) {
      const int child = node * kWarpSize + lane_id();
      const TreeNode<Real> joined = combine_in_warp(
          child < tree.nodes_in(level - 1) ? tree.nodes[tree.level_starts[level - 1] + child]
                                           : empty_tree_node<Real>(),
          JoinNodes{});
      if (lane_id() == 0) {
        tree.nodes[tree.level_starts[level] + node] = joined;
      }
    });
  }
}

/// Surfaces fill few of a box's cells, so the keys get 8 more bits than a row's number has, which
/// makes some hundred cells for each point. The sort's last digit is then filled up.
SortKeyBits sort_key_bits_for(const SampleRows& rows) {
  const auto width = [](int value) {
    return static_cast<int>(std::bit_width(static_cast<unsigned>(value)));
  };
  constexpr int kDigit = RadixSorter::kMaxDigitBits;
  const int of_key = std::min(ceil_div(width(rows.rows) + 8, kDigit) * kDigit, 32);
  return {.of_key = of_key, .of_code = of_key - width(rows.samples - 1)};
}

/// The levels of a tree of TreeHeight::searchable. A sample may start in the middle of a node, and
/// so touch one more node than its size needs.
int searchable_levels(const SampleRows& rows) {
  const int last_leaf = (rows.most_in_a_sample() - 1) / kWarpSize;
  int top = 1;
  while ((last_leaf >> (kTreeFanBits * top)) + 1 >= kWarpSize) {
    ++top;
  }
  return top + 1;
}

}  // namespace

template <class Real>
PointTree<Real> build_point_tree(Context& context, const PointBatch<Real>& cloud,
                                 TreeHeight height) {
  const SampleRows& rows = cloud.rows;
  PointTree<Real> tree{.rows = rows,
                       .levels = height == TreeHeight::searchable ? searchable_levels(rows) : 1};
  int nodes = rows.rows / kWarpSize + rows.samples;
  for (int level = 0; level < tree.levels; ++level) {
    tree.level_starts[level + 1] = tree.level_starts[level] + nodes;
    nodes = ceil_div(nodes, kWarpSize);
  }
  CurveBox<Real>* boxes = nullptr;
  std::tie(tree.points, tree.nodes, boxes) =
      context.scratch<TreePoint<Real>, TreeNode<Real>, CurveBox<Real>>(
          int64_t{tree.leaves()} * kWarpSize, tree.level_starts[tree.levels], rows.samples);
  const RadixSorter sorter(context, rows.rows);
  launch_cooperative<sort_into_tree<Real>>(context, "sort_into_tree", rows.rows, cloud, boxes,
                                           sort_key_bits_for(rows), sorter, tree);
  return tree;
}

template PointTree<float> build_point_tree(Context&, const PointBatch<float>&, TreeHeight);
template PointTree<double> build_point_tree(Context&, const PointBatch<double>&, TreeHeight);

}  // namespace voxops::cuda
