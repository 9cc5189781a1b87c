#include <algorithm>

#include "support/accumulator.h"
#include "support/dtypes.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "support/simd.h"
#include "support/threaded.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

template <class T, bool kMax>
class GroupReducer {
 public:
  GroupReducer(const T* features, int64_t channels, GroupingView groups, bool crowded)
      : features_(features),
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
      if (const int row = groups_.order[position]; groups_.is_point(row)) {
        running.add(features_ + row * channels_ + channel, [=](int) { return row; });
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
    running.store(output.features + start, output.mean ? std::max<int64_t>(points, 1) : 1);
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
    constexpr int kLookAhead = 16;
    for (int voxel = voxels.begin; voxel < voxels.end; ++voxel) {
      const int begin = groups_.start_of(voxel);
      const int end = groups_.start_of(voxel + 1);
      for (int position = begin; position < std::min(end, begin + kLookAhead); ++position) {
        prefetch_position(position + kLookAhead, 0, channels_);
      }
      for_each_lane_group(channels_, [&](auto lanes, int64_t channel) {
        store(reduced<lanes>(begin, end, channel), voxel, channel, output);
      });
    }
  }

  static constexpr int kStrip = 64;
  static constexpr int kFewPoints = 16;

  const T* features_;
  int64_t channels_;
  GroupingView groups_;
  ReductionTree tree_;
  Buffer<Real<T>> partial_values_;
  Buffer<int32_t> partial_winners_;
};

std::tuple<Tensor, Tensor> reduce_groups(const Tensor& features, const Tensor& point_to_voxel,
                                         const Tensor& order, const Tensor& offsets, bool crowded,
                                         reduce_t reduce, bool with_winners) {
  const GroupingView groups = view_grouping(point_to_voxel, order, offsets);
  const int64_t channels = features.size(1);
  const Tensor output = allocate({groups.voxels, channels}, features.scalar_type());
  const Tensor winners = with_winners ? allocate(output.sizes(), at::kInt) : Tensor();
  with_float(features.scalar_type(), [&]<class T>(T) {
    const T* data = features.const_data_ptr<T>();
    T* result = output.mutable_data_ptr<T>();
    if (reduce == MAX) {
      GroupReducer<T, true>(data, channels, groups, crowded)
          .reduce(false, result, with_winners ? winners.mutable_data_ptr<int32_t>() : nullptr);
    } else {
      GroupReducer<T, false>(data, channels, groups, crowded)
          .reduce(reduce == MEAN, result, nullptr);
    }
  });
  return {output, winners};
}

template <class T>
struct GradientRouter {
  const T* grad;
  const int32_t* point_to_voxel;
  const int32_t* offsets;  ///< for a mean, else null
  const int32_t* winners;  ///< for a maximum, else null
  T* output;
  int64_t voxels;
  int64_t channels;

  void route(int point) const {
    T* __restrict to = output + point * channels;
    const int64_t voxel = point_to_voxel[point];
    if (voxel < 0 || voxel >= voxels) {
      std::fill_n(to, channels, T{0});
      return;
    }
    const T* from = grad + voxel * channels;
    if (winners != nullptr) {
      const int32_t* winner = winners + voxel * channels;
      for (int64_t channel = 0; channel < channels; ++channel) {
        const T value = from[channel];
        to[channel] = winner[channel] == point ? value : T{0};
      }
    } else if (offsets != nullptr) {
      const auto count = static_cast<Real<T>>(int64_t{offsets[voxel + 1]} - offsets[voxel]);
      for (int64_t channel = 0; channel < channels; ++channel) {
        to[channel] = static_cast<T>(static_cast<Real<T>>(from[channel]) / count);
      }
    } else {
      std::copy_n(from, channels, to);
    }
  }

  void prefetch_for(int point) const {
    const int64_t voxel = point_to_voxel[point];
    if (voxel < 0 || voxel >= voxels) {
      return;
    }
    for (int64_t at = voxel * channels; at < (voxel + 1) * channels; at += 16) {
      prefetch(grad + at);
      if (winners != nullptr) {
        prefetch(winners + at);
      }
    }
  }
};

Tensor reduce_groups_backward(const Tensor& grad, const Tensor& point_to_voxel,
                              const std::optional<Tensor>& offsets,
                              const std::optional<Tensor>& winners, reduce_t /*reduce*/) {
  Tensor output = allocate({point_to_voxel.size(0), grad.size(1)}, grad.scalar_type());
  with_float(grad.scalar_type(), [&]<class T>(T) {
    const GradientRouter<T> router{
        .grad = grad.const_data_ptr<T>(),
        .point_to_voxel = point_to_voxel.const_data_ptr<int32_t>(),
        .offsets = offsets ? offsets->const_data_ptr<int32_t>() : nullptr,
        .winners = winners ? winners->const_data_ptr<int32_t>() : nullptr,
        .output = output.mutable_data_ptr<T>(),
        .voxels = grad.size(0),
        .channels = grad.size(1)};
    Chunks(output.size(0), /*cost=*/4 + router.channels).for_each([&](Chunk chunk) {
      vectorized([=] {
        constexpr int kLookAhead = 8;
        for (int point = chunk.begin; point < chunk.end; ++point) {
          router.prefetch_for(std::min(point + kLookAhead, chunk.end - 1));
          router.route(point);
        }
      });
    });
  });
  return output;
}

}  // namespace

REGISTER_DEVICE_IMPL(reduce_groups_impl, CPU, Threaded<reduce_groups>::run);
REGISTER_DEVICE_IMPL(reduce_groups_backward_impl, CPU, Threaded<reduce_groups_backward>::run);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_forward_impl, CPU, point_to_voxel_forward_by_groups);
REGISTER_DEVICE_IMPL(dynamic_point_to_voxel_backward_impl, CPU, point_to_voxel_backward_by_groups);

}  // namespace voxops::cpu
