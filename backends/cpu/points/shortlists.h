#pragma once

// Queries are searched for in *packets*, each query in one lane of a vector. Both searches want the
// k first points by (score, row). For the nearest neighbours the score is the squared distance. For
// a ball it is 0 inside, and infinity, which is never listed, outside.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <vector>

#include "points/ranked_row.h"
#include "support/simd.h"
#include "voxops/ops/points/distance.h"

namespace voxops::cpu {

inline constexpr int kPacketSize = 16;

template <class T>
struct alignas(64) PerQuery : std::array<T, kPacketSize> {};

template <class Body>
void for_each_lane(const Body& body) {
#pragma omp simd
  for (int lane = 0; lane < kPacketSize; ++lane) {
    body(lane);
  }
}

/// Some points, with their squared distances to the queries of a packet.
template <class Real>
struct Candidates {
  static constexpr int kMost = 32;  ///< so that a lane's flags for all of them fit in one word

  std::array<PerQuery<Real>, kMost> distances;
  std::array<int32_t, kMost> rows;
  int count;
};

/// The best points so far, for each query of a packet.
template <class Real>
class Shortlists {
 public:
  /// Each list holds `length` > 0 points. Without a `ball` they are the nearest.
  Shortlists(int length, std::optional<points::Shell<Real>> ball)
      : length_(length),
        ball_(ball),
        slots_(is_long() ? 1 : length),
        heaps_(is_long() ? int64_t{length} * kPacketSize : 0) {}

  void clear() {
    for (Slot& slot : slots_) {
      slot.scores.fill(kGap.score);
      slot.rows.fill(kGap.row);
    }
    std::ranges::fill(heaps_, kGap);
  }

  /// The least score with which any list might take a point from a box, or infinity if none would.
  /// distance_of(lane) is the squared distance to the box.
  template <class DistanceOf>
  Real promise_of(const DistanceOf& distance_of, int32_t lowest_row) const {
    const Slot& last = slots_.back();
    const bool is_ball = ball_.has_value();
    const points::Shell<Real> solid{.inner = 0, .outer = ball_ ? ball_->outer : 0};
    PerQuery<Real> scores;
    for_each_lane([&](int lane) { scores[lane] = distance_of(lane); });
    if (is_ball) {
      score_by_shell(scores, solid);
    }
    auto least = ordered_bits(kInfinite);
#pragma GCC unroll 1  // If the loop were unrolled first, it would stay scalar.
    for (int lane = 0; lane < kPacketSize; ++lane) {
      const bool is_wanted = RankedRow<Real>{scores[lane], lowest_row} < last[lane];
      least =
          std::min(least, select(is_wanted, ordered_bits(scores[lane]), ordered_bits(kInfinite)));
    }
    return std::bit_cast<Real>(least);
  }

  /// Takes those of the `candidates` that belong in the lists, and spoils their distances.
  void offer(Candidates<Real>& candidates) {
    const Slot last = slots_.back();
    PerQuery<uint32_t> wanted{};
    for (int i = 0; i < candidates.count; ++i) {
      PerQuery<Real>& scores = candidates.distances[i];
      const int32_t row = candidates.rows[i];
      if (ball_) {
        score_by_shell(scores, *ball_);
      }
      for_each_lane([&](int lane) {
        wanted[lane] |= static_cast<uint32_t>(RankedRow<Real>{scores[lane], row} < last[lane]) << i;
      });
    }
    if (is_long()) {
      for (int lane = 0; lane < kPacketSize; ++lane) {
        for_each_bit(wanted[lane], [&](int i) {
          push(lane, {.score = candidates.distances[i][lane], .row = candidates.rows[i]});
        });
      }
      return;
    }
    uint32_t wanted_by_any = 0;
#pragma GCC unroll 1
    for (int lane = 0; lane < kPacketSize; ++lane) {
      wanted_by_any |= wanted[lane];
    }
    for_each_bit(wanted_by_any,
                 [&](int i) { insert(candidates.distances[i], candidates.rows[i]); });
  }

  /// Calls body(rank, entry) for a lane's list in order, gaps included. It ends that lane's search.
  template <class Body>
  void finish(int lane, const Body& body) {
    if (is_long()) {
      std::sort(heap_of(lane), heap_of(lane) + length_);
    }
    for (int rank = 0; rank < length_; ++rank) {
      body(rank, is_long() ? heap_of(lane)[rank] : slots_[rank][lane]);
    }
  }

 private:
  static constexpr Real kInfinite = points::kInfinite<Real>;
  /// Its row is below all others, so no point with an infinite score comes before it.
  static constexpr RankedRow<Real> kGap{.score = kInfinite, .row = -1};

  /// The entries of one rank in all lists.
  struct Slot {
    PerQuery<Real> scores;
    PerQuery<int32_t> rows;

    RankedRow<Real> operator[](int lane) const { return {scores[lane], rows[lane]}; }

    /// Sets a lane to `condition ? one : other`.
    void set(int lane, bool condition, RankedRow<Real> one, RankedRow<Real> other) {
      scores[lane] = select(condition, one.score, other.score);
      rows[lane] = select(condition, one.row, other.row);
    }
  };

  template <class Body>
  static void for_each_bit(uint32_t bits, const Body& body) {
    for (; bits != 0; bits &= bits - 1) {
      body(std::countr_zero(bits));
    }
  }

  static void score_by_shell(PerQuery<Real>& distances, points::Shell<Real> shell) {
    for_each_lane(
        [&](int lane) { distances[lane] = shell.holds(distances[lane]) ? 0 : kInfinite; });
  }

  /// An insertion into sorted lists serves all lanes at once, but takes a step for each rank. So
  /// long lists are heaps, and slots_ holds only their last entries.
  bool is_long() const { return length_ > 128; }

  /// Moves each list's entries after the point back by one rank, and drops the last.
  void insert(const PerQuery<Real>& scores, int32_t row) {
    Slot offered{.scores = scores, .rows = {}};
    offered.rows.fill(row);
    Slot incoming = offered;
    for (Slot& slot : slots_) {
      for_each_lane([&](int lane) {
        const RankedRow<Real> point = offered[lane];
        const RankedRow<Real> entry = slot[lane];
        const bool moves = point < entry;
        slot.set(lane, moves, incoming[lane], entry);
        incoming.set(lane, moves, entry, point);
      });
    }
  }

  RankedRow<Real>* heap_of(int64_t lane) { return heaps_.data() + lane * length_; }

  void push(int lane, RankedRow<Real> point) {
    RankedRow<Real>* heap = heap_of(lane);
    if (point < heap[0]) {
      std::pop_heap(heap, heap + length_);
      heap[length_ - 1] = point;
      std::push_heap(heap, heap + length_);
      slots_[0].scores[lane] = heap[0].score;
      slots_[0].rows[lane] = heap[0].row;
    }
  }

  int length_;
  std::optional<points::Shell<Real>> ball_;
  std::vector<Slot> slots_;
  std::vector<RankedRow<Real>> heaps_;
};

}  // namespace voxops::cpu
