#pragma once

#include <algorithm>

#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::cpu {

/// Sums or maximises the rows of each voxel of a grouping, in the order of its ReductionTree.
template <class T, bool kMax>
class GroupReducer {
 public:
  /// A `sign` of -1 turns the maximum into a minimum.
  GroupReducer(const T* features, int64_t channels, GroupingView groups, bool crowded,
               Real<T> sign = 1)
      : features_(features),
        sign_(sign),
        channels_(channels),
        groups_(groups),
        tree_(groups.points, channels, crowded),
        partial_values_(tree_.partials() * channels),
        partial_winners_(kMax ? tree_.partials() * channels : 0) {}

  void reduce(bool mean, T* output, int32_t* winners) const {
    Chunks(tree_.blocks(), /*cost=*/1000).for_each([&](Chunk blocks) {
      for (int block = blocks.begin; block < blocks.end; ++block) {
        reduce_block(block);
      }
    });
    Chunks(groups_.voxels, /*cost=*/8 + channels_).for_each([&](Chunk voxels) {
      const Output result{.features = output, .winners = winners, .mean = mean};
      if (channels_ < 32) {
        vectorized([&] { reduce_narrow_voxels(voxels, result); });
      } else {
        vectorized([&] { reduce_wide_voxels(voxels, result); });
      }
    });
  }

 private:
  struct Output {
    T* features;
    int32_t* winners;
    bool mean;
  };

  template <int kLanes>
  using Running = Accumulator<Real<T>, kMax, kLanes>;

  template <int kLanes>
  void add_points(Running<kLanes>& running, int64_t channel, int begin, int end) const {
    for (int position = begin; position < end; ++position) {
      if (kLanes > 4 && channel == 0) {  // The first pass over wide rows fetches for all passes.
        prefetch_position(position + kLookAhead, 0, channels_);
      }
      if (const int row = groups_.order[position]; groups_.is_point(row)) {
        running.add(features_ + row * channels_ + channel, [=](int) { return row; }, sign_);
      }
    }
  }

  template <int kLanes>
  void add_partials(Running<kLanes>& running, int64_t channel, int begin, int end) const {
    for (int partial = begin; partial < end; ++partial) {
      const int64_t start = partial * channels_ + channel;
      running.add(partial_values_.data() + start,
                  [&](int lane) { return partial_winners_.data()[start + lane]; });
    }
  }

  template <class Add>
  void store_partial(int partial, const Add& add) const {
    for_each_lane_group(channels_, [&](auto lanes, int64_t channel) {
      Running<lanes> running;
      running.reset();
      add(running, channel);
      const int64_t start = partial * channels_ + channel;
      std::copy_n(running.values, lanes(), partial_values_.data() + start);
      if constexpr (kMax) {
        std::copy_n(running.winners, lanes(), partial_winners_.data() + start);
      }
    });
  }

  void reduce_block(int block) const {
    const int length = tree_.window();
    const int first = block * ReductionTree::kWindowsPerBlock;
    const int end = first + ReductionTree::kWindowsPerBlock;
    for (int window = first; window < std::min(end, tree_.windows()); ++window) {
      const int begin = window * length;
      const bool crowded = groups_.in_one_voxel(begin, begin + length);
      store_partial(window, [&](auto& running, int64_t channel) {
        add_points(running, channel, begin, crowded ? begin + length : begin);
      });
    }
    if (end <= tree_.windows()) {
      const bool crowded = groups_.in_one_voxel(first * length, end * length);
      store_partial(tree_.partial_of_block(block), [&](auto& running, int64_t channel) {
        add_partials(running, channel, first, crowded ? end : first);
      });
    }
  }

  template <int kLanes>
  Running<kLanes> reduced(int begin, int end, int64_t channel) const {
    Running<kLanes> running;
    running.reset();
    tree_.cover(
        begin, end, [&](int from, int to) { add_points(running, channel, from, to); },
        [&](int from, int to) { add_partials(running, channel, from, to); });
    return running;
  }

  /// Most voxels hold a point or two, and a loop over each one's points would mispredict its end.
  /// So a strip of voxels takes its first points, then those that have more their second, and so
  /// on. Sorted order visits the rows at random, so each point also fetches one of the next
  /// strip's.
  template <int kLanes>
  void reduce_strip(int first, int count, int64_t channel, Running<kLanes>* running) const {
    struct Cursor {
      int voxel;
      int position;
      int end;
    };
    Cursor cursors[kStrip];
    int active = 0;
    for (int voxel = 0; voxel < count; ++voxel) {
      const int begin = groups_.start_of(first + voxel);
      const int end = groups_.start_of(first + voxel + 1);
      running[voxel].reset();
      if (end - begin > 0 && end - begin <= kFewPoints) [[likely]] {
        cursors[active++] = {.voxel = voxel, .position = begin, .end = end};
        continue;
      }
      running[voxel] = reduced<kLanes>(begin, end, channel);
    }
    while (active > 0) {
      int remaining = 0;
      for (int i = 0; i < active; ++i) {
        const auto [voxel, position, end] = cursors[i];
        prefetch_position(position + 2 * kStrip, channel, kLanes);
        add_points(running[voxel], channel, position, position + 1);
        cursors[remaining] = {.voxel = voxel, .position = position + 1, .end = end};
        remaining += static_cast<int>(position + 1 < end);
      }
      active = remaining;
    }
  }

  void prefetch_position(int position, int64_t channel, int64_t lanes) const {
    const int row = groups_.order[std::min(position, groups_.points - 1)];
    const T* start = features_ + (groups_.is_point(row) ? row : 0) * channels_ + channel;
    for (int64_t lane = 0; lane < lanes; lane += 64 / sizeof(T)) {
      prefetch(start + lane);
    }
  }

  template <int kLanes>
  void store(const Running<kLanes>& running, int voxel, int64_t channel,
             const Output& output) const {
    const int64_t points = int64_t{groups_.offsets[voxel + 1]} - groups_.offsets[voxel];
    const int64_t start = voxel * channels_ + channel;
    // An empty voxel keeps its 0, which the sign would turn into -0.
    running.store(output.features + start, output.mean ? std::max<int64_t>(points, 1) : 1,
                  points > 0 ? sign_ : 1);
    if constexpr (kMax) {
      if (output.winners != nullptr) {
        std::copy_n(running.winners, kLanes, output.winners + start);
      }
    }
  }

  void reduce_narrow_voxels(Chunk voxels, Output output) const {
    for (int first = voxels.begin; first < voxels.end; first += kStrip) {
      const int count = std::min(kStrip, voxels.end - first);
      for_each_lane_group<4>(channels_, [&](auto lanes, int64_t channel) {
        Running<lanes> running[kStrip];
        reduce_strip(first, count, channel, running);
        for (int voxel = 0; voxel < count; ++voxel) {
          store(running[voxel], first + voxel, channel, output);
        }
      });
    }
  }

  /// A wide row is worth a mispredicted branch, and its sums are better kept in registers.
  void reduce_wide_voxels(Chunk voxels, Output output) const {
    for (int voxel = voxels.begin; voxel < voxels.end; ++voxel) {
      const int begin = groups_.start_of(voxel);
      const int end = groups_.start_of(voxel + 1);
      for_each_lane_group(channels_, [&](auto lanes, int64_t channel) {
        store(reduced<lanes>(begin, end, channel), voxel, channel, output);
      });
    }
  }

  static constexpr int kLookAhead = 16;
  static constexpr int kStrip = 64;
  static constexpr int kFewPoints = 16;

  const T* features_;
  Real<T> sign_;
  int64_t channels_;
  GroupingView groups_;
  ReductionTree tree_;
  Buffer<Real<T>> partial_values_;
  Buffer<int32_t> partial_winners_;
};

}  // namespace voxops::cpu
