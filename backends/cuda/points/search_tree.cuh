#pragma once

// A search through a PointTree, with a warp for each query. The lanes rank the 32 children of a
// node at once, and the warp visits them best first until none can improve its list.

#include "points/best_keys.cuh"
#include "points/point_tree.cuh"

namespace voxops::cuda {

/// Queries take unequal times, and a block holds its place until the slowest has finished.
inline constexpr int kTreeSearchWarps = 4;
inline constexpr int kTreeSearchThreads = kTreeSearchWarps * kWarpSize;

/// The lane whose key is about the best of those that have room in `best`, or -1. The order of the
/// visits only affects their number, so one reduction of 32 bits is enough: the key's highest ones,
/// and the lane.
template <class Key>
__device__ int most_promising_lane(Key key, const BestKeys<Key>& best) {
  const auto leading = static_cast<uint32_t>(key >> (8 * sizeof(Key) - 32));
  const uint32_t least = least_in_warp(
      best.has_room_for(key) ? leading / kWarpSize * kWarpSize + lane_id() : UINT32_MAX);
  return least == UINT32_MAX ? -1 : static_cast<int>(least % kWarpSize);
}

/// Offers `best` every point of the `leaves` that could enter it.
template <class Real, class Rule>
__device__ void walk_tree(const PointTree<Real>& tree, RowSpan leaves, points::Position<Real> query,
                          const Rule& rule, BestKeys<typename Rule::Key>& best) {
  using Key = typename Rule::Key;
  const auto first_at = [&](int level) { return leaves.begin >> (kTreeFanBits * level); };
  const auto last_at = [&](int level) { return (leaves.end - 1) >> (kTreeFanBits * level); };
  const auto key_of_node = [&](int level, int node) {
    if (node < first_at(level) || node > last_at(level)) {
      return kNoKey<Key>;
    }
    const TreeNode<Real> bounds = tree.nodes[tree.level_starts[level] + node];
    return rule.least_key_of(bounds.squared_gap(query), bounds.lowest_row);
  };
  // Takes the next node among those that the lanes' keys stand for. It then has no key any more.
  const auto next_lane = [&](Key& key) {
    const int lane = most_promising_lane(key, best);
    key = lane == lane_id() ? kNoKey<Key> : key;
    return lane;
  };
  const auto visit_leaves = [&](int first) {
    Key key = key_of_node(0, first + lane_id());
    const TreePoint<Real>* mine = tree.points + PointTree<Real>::place_in(first);
    for (int lane = next_lane(key); lane >= 0; lane = next_lane(key)) {
      const TreePoint<Real> point = mine[lane * kWarpSize];
      best.offer(rule.key_of(points::squared_distance(query, point.position), point.row));
    }
  };

  // The lanes stand for the nodes of `level` from `first` on. The walk starts one level above the
  // leaves at least, so that only one place visits them.
  int top = 1;
  while (last_at(top) - first_at(top) >= kWarpSize) {
    ++top;
  }
  int level = top;
  int first = first_at(top);
  Key key = key_of_node(level, first + lane_id());
  Key keys_above[kMaxTreeLevels];
  while (true) {
    const int lane = next_lane(key);
    if (lane >= 0 && level == 1) {
      visit_leaves((first + lane) * kWarpSize);
    } else if (lane >= 0) {
      keys_above[level--] = key;
      first = (first + lane) * kWarpSize;
      key = key_of_node(level, first + lane_id());
    } else if (level < top) {
      key = keys_above[++level];
      first = level == top ? first_at(top) : (first >> kTreeFanBits) / kWarpSize * kWarpSize;
    } else {
      return;
    }
  }
}

/// What a warp must know of a query before it searches.
template <class Real>
struct PreparedQuery {
  points::Position<Real> position;
  RowSpan leaves;  ///< none if the query can find nothing
  int zero;        ///< the row from which its results count

  __device__ static PreparedQuery of(const Search<Real>& search, const PointTree<Real>& tree,
                                     int query) {
    const points::Position<Real> position = search.queries.position(query);
    const int sample = search.queries.rows.sample_with(query);
    if (sample < 0 || !position.is_finite()) {
      return {};
    }
    return {position, tree.leaves_of(sample), tree.rows.zero_of(sample)};
  }
};

/// Preparing a query takes a third of the instructions of a short search. So a warp takes a few
/// queries, prepares one in each lane, and then searches for them in turn.
template <class Real, class Rule>
__global__ __launch_bounds__(kTreeSearchThreads) void search_tree(
    Search<Real> search, const __grid_constant__ PointTree<Real> tree, Rule rule,
    int queries_per_warp) {
  const int warp = static_cast<int>(blockIdx.x) * kTreeSearchWarps + warp_id();
  const RowSpan queries = RowSpan{warp * queries_per_warp, (warp + 1) * queries_per_warp}.within(
      {0, search.queries.rows.rows});
  PreparedQuery<Real> mine{};
  if (lane_id() < queries.size()) {
    mine = PreparedQuery<Real>::of(search, tree, queries.begin + lane_id());
  }

  for (int lane = 0; lane < queries.size(); ++lane) {
    const PreparedQuery<Real> query = from_lane(mine, lane);
    BestKeys<typename Rule::Key> best;
    bool may_find = query.leaves.size() > 0;
    for (int first_slot = 0; first_slot < search.k; first_slot += kWarpSize) {
      best.start_pass(search.k - first_slot);
      if (may_find) {
        walk_tree(tree, query.leaves, query.position, rule, best);
      }
      store_pass(search, rule, queries.begin + lane, first_slot, best.mine(), query.zero);
      may_find = best.finish_pass();
    }
  }
}

template <class Real, class Rule>
void launch_tree_search(Context& context, const Search<Real>& search, const Rule& rule) {
  // Each multiprocessor is to get a few times as many warps as it holds at once, so that it is only
  // briefly underused while the last ones finish.
  constexpr int kLeastWarpsPerProcessor = 128;
  constexpr int kMostQueriesPerWarp = 8;
  const int queries = search.queries.rows.rows;
  const int per_warp = std::clamp(queries / (processor_count(context) * kLeastWarpsPerProcessor), 1,
                                  kMostQueriesPerWarp);
  const PointTree<Real> tree = build_point_tree(context, search.points, TreeHeight::searchable);
  const Grid grid{.blocks = ceil_div(queries, per_warp * kTreeSearchWarps),
                  .threads = kTreeSearchThreads};
  launch_blocks<search_tree<Real, Rule>>(context, "search_tree", grid, search, tree, rule,
                                         per_warp);
}

}  // namespace voxops::cuda
