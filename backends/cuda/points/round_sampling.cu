// Exact farthest point sampling that makes many picks between two visits of the cloud.
//
// A *round* starts with a shortlist of a sample's farthest points, and a bound that no other point
// beats. One block samples among the shortlist alone. Distances only fall, so for as long as its
// best point still beats the bound, that point is the best of the whole sample. Then the whole
// device applies the round's picks, to those leaves of a PointTree that they can change.

#include "points/point_tree.cuh"
#include "points/shortlist.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

using points::Position;

constexpr int kCandidateLeaves = 256;
constexpr int kCandidates = kTeamThreads;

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

/// A point that a round may pick. A thread without one has kNoKey.
template <class Real>
struct alignas(16) Candidate {
  DistanceKey<Real> key;
  Position<Real> position;
};

/// Gives each thread at most one of the sample's best points, and returns a bound that no other
/// point beats. The best points lie in the leaves with the best keys, so only those leaves are
/// read. Called by the whole block.
template <class Real>
__device__ DistanceKey<Real> find_candidates(const RoundState<Real>& state, int sample,
                                             Candidate<Real>& mine) {
  using Key = DistanceKey<Real>;
  __shared__ Shortlist<Key, kCandidateLeaves> best_leaves;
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

  mine = {.key = kNoKey<Key>};
  if (static_cast<int>(threadIdx.x) < best_points.count) {
    const int64_t place = place_of(best_points.items[threadIdx.x]);
    mine = {.key = state.point_keys[place], .position = state.tree.points[place].position};
  }
  return best_points.bound;
}

/// The best candidate of all threads. Calls alternate between two `turn`s, so that a fast warp does
/// not overwrite what a slow one still reads.
template <class Real>
__device__ Candidate<Real> best_candidate(const Candidate<Real>& mine, int turn) {
  __shared__ Candidate<Real> of_warps[2][kTeamWarps];
  const auto first_with_best = [](DistanceKey<Real> key) {
    return __ffs(__ballot_sync(kFullWarp, key == best_in_warp(key))) - 1;
  };
  if (first_with_best(mine.key) == lane_id()) {
    of_warps[turn][warp_id()] = mine;
  }
  __syncthreads();
  return of_warps[turn][first_with_best(of_warps[turn][lane_id() % kTeamWarps].key)];
}

/// Makes a round's picks, and returns how many of the `slots` it has filled. Called by the whole
/// block.
template <class Real>
__device__ int make_picks(const RoundState<Real>& state, int sample, int32_t* picks,
                          RowSpan slots) {
  Candidate<Real> mine;
  const DistanceKey<Real> bound = find_candidates(state, sample, mine);
  const int zero = state.tree.rows.zero_of(sample);
  const int most = min(slots.size(), kCandidates);
  for (int made = 0; made < most; ++made) {
    const Candidate<Real> best = best_candidate(mine, made % 2);
    if (made > 0 && best.key >= bound) {
      return made;
    }
    const int pick = row_in(best.key) < 0 ? -1 : row_in(best.key) - zero;
    if (distance_in_far_key<Real>(best.key) == 0) {
      // No distance can change any more, or the sample has no points. All further picks are alike.
      for (int slot = slots.begin + made + static_cast<int>(threadIdx.x); slot < slots.end;
           slot += kTeamThreads) {
        picks[slot] = pick;
      }
      return slots.size();
    }
    if (static_cast<int>(threadIdx.x) == made) {
      picks[slots.begin + made] = pick;
      state.progress[sample].fresh_positions[made] = best.position;
    }
    // A thread without a candidate has the distance 0 and the row -1, and so keeps kNoKey.
    const Real distance = fmin(distance_in_far_key<Real>(mine.key),
                               points::squared_distance(best.position, mine.position));
    mine.key = far_key(distance, row_in(mine.key));
  }
  return most;
}

/// Called by the whole block.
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
