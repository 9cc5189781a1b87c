// Exact farthest point sampling that makes many picks between two visits of the cloud.
//
// A *round* starts with a shortlist of a sample's farthest points, and a bound that no other point
// beats. One warp samples among the shortlist alone. Distances only fall, so for as long as its
// best point still beats the bound, that point is the best of the whole sample. Then the whole
// device applies the round's picks, to those leaves of a PointTree that they can change.

#include "points/point_tree.cuh"
#include "points/shortlist.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

using points::Position;

constexpr int kCandidatesPerLane = 8;
constexpr int kCandidates = kCandidatesPerLane * kWarpSize;

/// How far a sample has come.
template <class Real>
struct SampleProgress {
  int picked;
  int fresh;  ///< the picks of the latest round, or 0 once the sample is complete
  Position<Real> fresh_positions[kCandidates];
};

template <class Real>
struct RoundState {
  PointTree<Real> tree;
  DistanceKey<Real>* point_keys;  ///< by place in the tree, with the distance to the nearest pick
  DistanceKey<Real>* leaf_keys;   ///< the best of each leaf
  SampleProgress<Real>* progress;
  int* last_unfinished_round;  ///< the latest round after which a sample wanted more picks

  /// Stores this lane's key of a leaf, and the best of them. Called by the whole warp.
  __device__ void store_keys(int leaf, Real distance, int row) const {
    const auto key = row < 0 ? kNoKey<DistanceKey<Real>> : far_key(distance, row);
    point_keys[PointTree<Real>::place_in(leaf)] = key;
    const auto best = best_in_warp(key);
    if (lane_id() == 0) {
      leaf_keys[leaf] = best;
    }
  }
};

/// A round's shortlist. Its *entries* ascend by row, so that they can break ties in place of the
/// rows. Those past the last point have the distance 0 and the row -1.
template <class Real>
struct Candidates {
  TreePoint<Real> points[kCandidates];
  Real distances[kCandidates];
  /// A candidate is the best point of its sample only if its far_key(distance, entry) beats this.
  DistanceKey<Real> bound;
};

/// Each of the first kCandidates threads passes a `point`, which is stored at its entry. Called by
/// the whole block, and ends with a barrier.
template <class Real>
__device__ void sort_candidates(TreePoint<Real> point, Real distance, DistanceKey<Real> bound,
                                Candidates<Real>& candidates) {
  __shared__ alignas(16) unsigned rows[kCandidates];
  const unsigned thread = threadIdx.x;
  const bool has_entry = thread < kCandidates;
  // Threads without a point come last. Their rows here differ, as those of points do.
  const unsigned row = point.row < 0 ? (1U << 31) + thread : point.row;
  if (has_entry) {
    rows[thread] = row;
    candidates.points[thread].row = -1;
    candidates.distances[thread] = 0;
  }
  const int bound_entry = __syncthreads_count(point.row >= 0 && row < static_cast<unsigned>(bound));
  if (has_entry) {
    int entry = 0;
#pragma unroll 32
    for (const unsigned other : rows) {
      entry += other < row ? 1 : 0;
    }
    candidates.points[entry] = point;
    candidates.distances[entry] = distance;
  }
  if (thread == 0) {
    candidates.bound = far_key(distance_in_far_key<Real>(bound), bound_entry);
  }
  __syncthreads();
}

/// Fills `candidates` with a sample's farthest points. They lie in the leaves with the best keys,
/// so only those leaves are read. Called by the whole block, and ends with a barrier.
template <class Real>
__device__ void find_candidates(const RoundState<Real>& state, int sample,
                                Candidates<Real>& candidates) {
  using Key = DistanceKey<Real>;
  __shared__ Shortlist<Key, kCandidates> best_leaves;
  __shared__ Shortlist<Key, kCandidates> best_points;
  const RowSpan leaves = state.tree.leaves_of(sample);
  const auto place_of = [&](unsigned item) {
    return int64_t{leaves.begin + best_leaves.items[item / kWarpSize]} * kWarpSize +
           item % kWarpSize;
  };
  make_shortlist(
      leaves.size(), [&](int item) { return state.leaf_keys[leaves.begin + item]; }, kNoKey<Key>,
      best_leaves);
  make_shortlist(
      best_leaves.count * kWarpSize, [&](int item) { return state.point_keys[place_of(item)]; },
      best_leaves.bound, best_points);

  TreePoint<Real> point{.position = {}, .row = -1};
  Real distance = 0;
  if (static_cast<int>(threadIdx.x) < best_points.count) {
    const int64_t place = place_of(best_points.items[threadIdx.x]);
    point = state.tree.points[place];
    distance = distance_in_far_key<Real>(state.point_keys[place]);
  }
  sort_candidates(point, distance, best_points.bound, candidates);
}

/// The best far_key() of `kCount` distances, whose entries count from `first`. It compares them as
/// a tree, which has the fewest steps that wait for each other.
template <int kCount, class Real>
__device__ DistanceKey<Real> farthest_of(const Real* distances, int first) {
  if constexpr (kCount == 1) {
    return far_key(distances[0], first);
  } else {
    constexpr int kHalf = kCount / 2;
    const auto lower = farthest_of<kHalf>(distances, first);
    const auto upper = farthest_of<kHalf>(distances + kHalf, first + kHalf);
    return distance_in_far_key<Real>(upper) > distance_in_far_key<Real>(lower) ? upper : lower;
  }
}

/// Lists the entries of at most `most` picks, and returns their number. It stops before a pick at
/// the distance 0. Called by one warp, which holds all candidates in its registers. Each pick waits
/// for the one before, so this loop does nothing that can be done afterwards.
template <class Real>
__device__ int pick_entries(const Candidates<Real>& candidates, int most, int* entries) {
  using Key = DistanceKey<Real>;
  const Key bound = better_key(candidates.bound, far_key(Real{0}, 0));
  const int first = lane_id() * kCandidatesPerLane;
  Position<Real> positions[kCandidatesPerLane];
  Real distances[kCandidatesPerLane];
#pragma unroll
  for (int step = 0; step < kCandidatesPerLane; ++step) {
    positions[step] = candidates.points[first + step].position;
    distances[step] = candidates.distances[first + step];
  }
  int made = 0;
  bool is_valid = true;
  while (is_valid && made < most) {
    const Key best = best_in_warp(farthest_of<kCandidatesPerLane>(distances, first));
    const Position<Real> pick = candidates.points[row_in(best)].position;
#pragma unroll
    for (int step = 0; step < kCandidatesPerLane; ++step) {
      distances[step] = fmin(distances[step], points::squared_distance(pick, positions[step]));
    }
    if (lane_id() == 0) {
      entries[made] = row_in(best);
    }
    is_valid = best < bound;
    made += is_valid ? 1 : 0;
  }
  return made;
}

/// Makes a round's picks, and returns how many of the `slots` it has filled. Called by the whole
/// block.
template <class Real>
__device__ int make_picks(const RoundState<Real>& state, int sample, int32_t* picks,
                          RowSpan slots) {
  __shared__ Candidates<Real> candidates;
  __shared__ int entries[kCandidates];
  __shared__ int made;
  find_candidates(state, sample, candidates);
  if (warp_id() == 0) {
    const int count = pick_entries(candidates, min(slots.size(), kCandidates), entries);
    if (lane_id() == 0) {
      made = count;
    }
  }
  __syncthreads();

  // Without a pick, no distance can change any more, or the sample has no points. Either way all
  // further picks are alike.
  const int filled = made > 0 ? made : slots.size();
  const int zero = state.tree.rows.zero_of(sample);
  for (int slot = static_cast<int>(threadIdx.x); slot < filled; slot += kTeamThreads) {
    const TreePoint<Real> pick = candidates.points[entries[made > 0 ? slot : 0]];
    picks[slots.begin + slot] = pick.row < 0 ? -1 : pick.row - zero;
    if (slot < made) {
      state.progress[sample].fresh_positions[slot] = pick.position;
    }
  }
  return filled;
}

/// Makes one sample's picks of this round, unless it is complete, and records its progress. Called
/// by the whole block.
template <class Real>
__device__ void play_round(const RoundState<Real>& state, const Picks& picks, int sample,
                           int round) {
  SampleProgress<Real>& progress = state.progress[sample];
  const RowSpan slots = picks.slots.of(sample);
  const int picked = progress.picked;
  if (picked == slots.size()) {
    return;
  }
  const int made = make_picks(state, sample, picks.rows, {slots.begin + picked, slots.end});
  if (threadIdx.x == 0) {
    const bool is_complete = picked + made == slots.size();
    progress.picked = picked + made;
    progress.fresh = is_complete ? 0 : made;
    if (!is_complete) {
      *state.last_unfinished_round = round;
    }
  }
}

/// Lowers the distances of a leaf's points by its sample's fresh picks. Called by the whole warp.
template <class Real>
__device__ void apply_fresh_picks(const RoundState<Real>& state, int leaf) {
  const TreeNode<Real> bounds = state.tree.nodes[leaf];
  const Real farthest = distance_in_far_key<Real>(state.leaf_keys[leaf]);
  if (bounds.sample < 0) {
    return;
  }
  const SampleProgress<Real>& progress = state.progress[bounds.sample];
  const int fresh = progress.fresh;

  // Bit `step` of a lane says whether the pick step * 32 + lane can change the leaf.
  unsigned near_steps = 0;
#pragma unroll 4
  for (int step = 0; step * kWarpSize < fresh; ++step) {
    const int pick = min(step * kWarpSize + lane_id(), fresh - 1);
    const bool is_near = bounds.squared_gap(progress.fresh_positions[pick]) < farthest;
    near_steps |= is_near && pick % kWarpSize == lane_id() ? 1U << step : 0U;
  }
  if (__any_sync(kFullWarp, near_steps != 0) == 0) {
    return;
  }

  const int64_t place = PointTree<Real>::place_in(leaf);
  const TreePoint<Real> point = state.tree.points[place];
  Real distance = distance_in_far_key<Real>(state.point_keys[place]);
  for (int step = 0; step * kWarpSize < fresh; ++step) {
    unsigned lanes = __ballot_sync(kFullWarp, (near_steps >> step & 1) != 0);
    for (; lanes != 0; lanes &= lanes - 1) {
      const Position<Real> pick = progress.fresh_positions[step * kWarpSize + __ffs(lanes) - 1];
      distance = fmin(distance, points::squared_distance(pick, point.position));
    }
  }
  state.store_keys(leaf, distance, point.row);
}

template <class Real>
VOXOPS_COOPERATIVE void sample_in_rounds(RoundState<Real> state, Picks picks) {
  const int samples = picks.slots.samples;
  for_each_item(samples, [&](int64_t sample) {
    state.progress[sample].picked = 0;
    state.progress[sample].fresh = 0;
    if (sample == 0) {
      *state.last_unfinished_round = -1;
    }
  });
  for_each_warp_item(state.tree.leaves(), [&](int leaf) {
    const int row = state.tree.points[PointTree<Real>::place_in(leaf)].row;
    state.store_keys(leaf, points::kInfinite<Real>, row);
  });

  for (int round = 0;; ++round) {
    grid_barrier();
    for (unsigned sample = blockIdx.x; sample < samples; sample += gridDim.x) {
      play_round(state, picks, static_cast<int>(sample), round);
    }
    grid_barrier();
    if (*state.last_unfinished_round != round) {
      return;
    }
    for_each_warp_item(state.tree.leaves(), [&](int leaf) { apply_fresh_picks(state, leaf); });
  }
}

}  // namespace

template <class Real>
void launch_round_sampling(Context& context, const PointBatch<Real>& cloud, const Picks& picks) {
  using Key = DistanceKey<Real>;
  RoundState<Real> state{.tree = build_point_tree(context, cloud, TreeHeight::leaves_only)};
  const int64_t leaves = state.tree.leaves();
  std::tie(state.point_keys, state.leaf_keys, state.progress, state.last_unfinished_round) =
      context.scratch<Key, Key, SampleProgress<Real>, int>(leaves * kWarpSize, leaves,
                                                           cloud.rows.samples, 1);
  // Until the device is full, each warp has one leaf.
  launch_cooperative<sample_in_rounds<Real>>(
      context, "sample_in_rounds", leaves * (kItemsPerTeamBlock / kTeamWarps), state, picks);
}

template void launch_round_sampling(Context&, const PointBatch<float>&, const Picks&);
template void launch_round_sampling(Context&, const PointBatch<double>&, const Picks&);

}  // namespace voxops::cuda
