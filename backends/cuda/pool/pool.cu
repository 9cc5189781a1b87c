#include "pool/pool.h"
#include "support/accumulator.cuh"
#include "support/launch.cuh"
#include "support/neighbors.cuh"

namespace voxops::cuda {
namespace {

/// The neighbours of `row`, for the threads that each take one of its `packs`.
__device__ TableRow neighbors_of(const Gather& gather, int64_t row, int64_t packs) {
  return {.entries = gather.table + row * gather.volume,
          .volume = gather.volume,
          .sources = static_cast<unsigned>(gather.source_rows),
          .threads = packs};
}

template <class T, bool kMax, int kLanes>
__global__ void pool_forward(Gather gather, bool mean, int32_t* counts, int32_t* winners) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = gather.channels / kLanes;
  // Features with no channels still need a thread for each row, to count its neighbours.
  const int64_t threads_per_row = max(packs, int64_t{1});
  for_each_item(gather.rows * threads_per_row, [&](int64_t item) {
    const int64_t row = item / threads_per_row;
    const int64_t pack = item - row * threads_per_row;
    Accumulator<Real<T>, kMax, kLanes> running;
    int count = 0;
    if (packs == 0) {
      for (int offset = 0; offset < gather.volume; ++offset) {
        count +=
            static_cast<unsigned>(gather.table[row * gather.volume + offset]) < gather.source_rows;
      }
    } else {
      const Values* mine = static_cast<const Values*>(gather.source) + pack;
      const auto load = [=](int source) { return mine[source * packs]; };
      neighbors_of(gather, row, packs)
          .template for_each_loaded<2>(load, [&](int offset, const Values& values) {
            ++count;
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) {
              running.add(lane, values.lane[lane], offset);
            }
          });
      static_cast<Values*>(gather.output)[item] = running.template result<T>(mean ? count : 1);
      if (kMax && winners != nullptr) {
        reinterpret_cast<Pack<int32_t, kLanes>*>(winners)[item] = running.winners;
      }
    }
    if (pack == 0) {
      counts[row] = count;
    }
  });
}

template <class T, int kLanes>
__global__ void pool_backward(Gather gather, const int32_t* counts, const int32_t* winners) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = gather.channels / kLanes;
  for_each_item(gather.rows * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    const int64_t pack = item - row * packs;
    Accumulator<Real<T>, false, kLanes> running;
    neighbors_of(gather, row, packs).for_each_neighbor([&](int offset, int source) {
      const Values values = static_cast<const Values*>(gather.source)[source * packs + pack];
      Pack<int32_t, kLanes> won{};
      if (winners != nullptr) {
        won = reinterpret_cast<const Pack<int32_t, kLanes>*>(winners)[source * packs + pack];
      }
#pragma unroll
      for (int lane = 0; lane < kLanes; ++lane) {
        const Real<T> share =
            winners == nullptr || won.lane[lane] == offset ? Real<T>(values.lane[lane]) : 0;
        running.add(lane, counts != nullptr ? share / counts[source] : share, offset);
      }
    });
    static_cast<Values*>(gather.output)[item] = running.template result<T>(1);
  });
}

}  // namespace

void launch_pool_forward(Context& context, const Gather& gather, reduce_t reduce, int32_t* counts,
                         int32_t* winners) {
  with_float(gather.type, [&]<class T>(T) {
    const auto run = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
      const int64_t items = gather.rows * std::max<int64_t>(gather.channels / kLanes, 1);
      if (reduce == MAX) {
        launch<pool_forward<T, true, kLanes>>(context, "pool_forward", items, gather, false, counts,
                                              winners);
      } else {
        launch<pool_forward<T, false, kLanes>>(context, "pool_forward", items, gather,
                                               reduce == MEAN, counts, winners);
      }
    };
    with_lanes<T>(gather.channels, {gather.source, gather.output, winners}, run);
  });
}

void launch_pool_backward(Context& context, const Gather& gather, const int32_t* counts,
                          const int32_t* winners) {
  with_float(gather.type, [&]<class T>(T) {
    const auto run = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
      launch<pool_backward<T, kLanes>>(context, "pool_backward",
                                       gather.rows * (gather.channels / kLanes), gather, counts,
                                       winners);
    };
    with_lanes<T>(gather.channels, {gather.source, gather.output, winners}, run);
  });
}

}  // namespace voxops::cuda
