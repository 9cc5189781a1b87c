#pragma once

// What the two searches share: a warp's list of the best keys, and the rules that make the keys.

#include "points/keys.cuh"
#include "points/points.h"

namespace voxops::cuda {

/// Up to 32 of the best keys that a query has been offered, in ascending order with one in each
/// lane. A query that wants more takes them in *passes*: each pass searches again, for the keys
/// that follow those of the pass before. The whole warp calls each function.
template <class Key>
class BestKeys {
 public:
  /// Starts a pass that wants `remaining` more keys, or as many as fit.
  __device__ void start_pass(int remaining) {
    last_lane_ = min(remaining, kWarpSize) - 1;
    mine_ = kNoKey<Key>;
    worst_ = kNoKey<Key>;
  }

  /// Ends a pass, and returns whether a further one may find anything.
  __device__ bool finish_pass() {
    const bool is_full = worst_ != kNoKey<Key>;
    first_wanted_ = is_full ? worst_ + 1 : worst_;
    return is_full;
  }

  /// The key in this lane, which is kNoKey if too few were offered.
  __device__ Key mine() const { return mine_; }

  /// Whether `key` or a worse one could still enter the list.
  __device__ bool has_room_for(Key key) const { return key < worst_; }

  /// Takes a key from each lane.
  __device__ void offer(Key key) {
    const bool enters = key >= first_wanted_ && key < worst_;
    const unsigned entering = __ballot_sync(kFullWarp, enters);
    if (entering == 0) {
      return;
    }
    key = enters ? key : kNoKey<Key>;
    if (__popc(entering) > kMostInsertions && last_lane_ >= kMostInsertions) {
      merge(key);
    } else {
      insert_one_by_one(key);
    }
  }

 private:
  /// More insertions than this take more instructions than one merge.
  static constexpr int kMostInsertions = 8;

  /// The best key goes first, so none is inserted only to be pushed out by another.
  __device__ void insert_one_by_one(Key key) {
    do {
      const Key best = best_in_warp(key);
      key = key == best ? kNoKey<Key> : key;
      const Key before = from_lane_before(mine_);
      const Key pushed = lane_id() > 0 && best < before ? before : best;
      mine_ = better_key(mine_, pushed);
      worst_ = from_lane(mine_, last_lane_);
    } while (__any_sync(kFullWarp, key < worst_) != 0);
  }

  /// Sorts the new keys in descending order. The better of each lane's two keys are then the best
  /// 32 of all, as a bitonic sequence.
  __device__ void merge(Key key) {
#pragma unroll
    for (int run = 2; run <= kWarpSize; run *= 2) {
      key = sorted_runs(key, run, /*ascending=*/(lane_id() & run) != 0);
    }
    mine_ = sorted_runs(better_key(mine_, key), kWarpSize, /*ascending=*/true);
    worst_ = from_lane(mine_, last_lane_);
  }

  /// Sorts each `run` consecutive lanes, whose keys form a bitonic sequence.
  __device__ static Key sorted_runs(Key key, int run, bool ascending) {
#pragma unroll
    for (int distance = run / 2; distance > 0; distance /= 2) {
      const Key other = from_partner(key, distance);
      const bool takes_smaller = ((lane_id() & distance) == 0) == ascending;
      key = (other < key) == takes_smaller ? other : key;
    }
    return key;
  }

  Key mine_;
  Key worst_;  ///< the key in the last lane that is wanted
  Key first_wanted_ = 0;
  int last_lane_;
};

// A *rule* says what a search looks for. key_of() ranks a point by its squared distance and its
// row. least_key_of() bounds the keys of points that are at least so far and have at least that
// row. store_beside() writes what a slot of the result holds beside its row.

template <class Real>
struct NearestRule {
  using Key = DistanceKey<Real>;

  Real* distances;

  __device__ Key key_of(Real squared, int row) const {
    return squared < points::kInfinite<Real> ? near_key(squared, row) : kNoKey<Key>;
  }

  __device__ Key least_key_of(Real squared, int row) const { return key_of(squared, row); }

  __device__ void store_beside(int64_t slot, Key key) const {
    distances[slot] =
        key == kNoKey<Key> ? points::kInfinite<Real> : distance_in_near_key<Real>(key);
  }
};

/// A ball query wants the lowest rows, so a point's row is its whole key.
template <class Real>
struct BallRule {
  using Key = uint32_t;

  points::Shell<Real> shell;

  __device__ Key key_of(Real squared, int row) const {
    return shell.holds(squared) ? static_cast<Key>(row) : kNoKey<Key>;
  }

  __device__ Key least_key_of(Real squared, int row) const {
    return squared < shell.outer || squared == 0 ? static_cast<Key>(row) : kNoKey<Key>;
  }

  __device__ void store_beside(int64_t /*slot*/, Key /*key*/) const {}
};

/// Writes this lane's key of the pass that starts at `first_slot`. The result counts its rows from
/// the row `zero`.
template <class Real, class Rule>
__device__ void store_pass(const Search<Real>& search, const Rule& rule, int query, int first_slot,
                           typename Rule::Key key, int zero) {
  if (lane_id() < search.k - first_slot) {
    const int64_t slot = int64_t{query} * search.k + first_slot + lane_id();
    search.rows[slot] = key == kNoKey<typename Rule::Key> ? -1 : row_in(key) - zero;
    rule.store_beside(slot, key);
  }
}

}  // namespace voxops::cuda
