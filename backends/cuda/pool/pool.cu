#include "pool/pool.h"
#include "support/accumulator.cuh"
#include "support/launch.cuh"
#include "support/neighbors.cuh"

namespace voxops::cuda {
namespace {

/// The neighbours of `row`, for the threads that each take one of its `packs`.
__device__ TableRow neighbors_of(const PoolArguments& arguments, int64_t row, int64_t packs) {
  return {.entries = arguments.table + row * arguments.volume,
          .volume = arguments.volume,
          .sources = static_cast<unsigned>(arguments.source_rows),
          .threads = packs};
}

/// A thread takes one pack of channels of one output row, in this kernel and in the next.
template <class T, bool kMax, int kLanes>
__global__ void pool_forward(PoolArguments arguments, bool mean, int32_t* counts,
                             int32_t* winners) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = arguments.channels / kLanes;
  // Features with no channels still need a thread for each row, to count its neighbours.
  const int64_t threads_per_row = max(packs, int64_t{1});
  for_each_item(arguments.rows * threads_per_row, [&](int64_t item) {
    const int64_t row = item / threads_per_row;
    const int64_t pack = item - row * threads_per_row;
    Accumulator<Real<T>, kMax, kLanes> running;
    int count = 0;
    if (packs == 0) {
      for (int offset = 0; offset < arguments.volume; ++offset) {
        count += static_cast<unsigned>(arguments.table[row * arguments.volume + offset]) <
                 arguments.source_rows;
      }
    } else {
      const Values* mine = static_cast<const Values*>(arguments.source) + pack;
      const auto load = [=](int source) { return mine[source * packs]; };
      neighbors_of(arguments, row, packs)
          .template for_each_loaded</*kInFlight=*/2>(load, [&](int offset, const Values& values) {
            ++count;
#pragma unroll
            for (int lane = 0; lane < kLanes; ++lane) {
              running.add(lane, values.lane[lane], offset);
            }
          });
      static_cast<Values*>(arguments.output)[item] = running.template result<T>(mean ? count : 1);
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
__global__ void pool_backward(PoolArguments arguments, const int32_t* counts,
                              const int32_t* winners) {
  using Values = Pack<T, kLanes>;
  const int64_t packs = arguments.channels / kLanes;
  for_each_item(arguments.rows * packs, [&](int64_t item) {
    const int64_t row = item / packs;
    const int64_t pack = item - row * packs;
    Accumulator<Real<T>, /*kMax=*/false, kLanes> running;
    neighbors_of(arguments, row, packs).for_each_neighbor([&](int offset, int source) {
      const Values values = static_cast<const Values*>(arguments.source)[source * packs + pack];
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
    static_cast<Values*>(arguments.output)[item] = running.template result<T>(/*divisor=*/1);
  });
}

}  // namespace

void launch_pool_forward(Context& context, const PoolArguments& arguments, reduce_t reduce,
                         int32_t* counts, int32_t* winners) {
  with_float(arguments.type, [&]<class T>(T) {
    const auto run = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
      const int64_t items = arguments.rows * std::max<int64_t>(arguments.channels / kLanes, 1);
      if (reduce == MAX) {
        launch<pool_forward<T, /*kMax=*/true, kLanes>>(context, "pool_forward", items, arguments,
                                                       /*mean=*/false, counts, winners);
      } else {
        launch<pool_forward<T, /*kMax=*/false, kLanes>>(context, "pool_forward", items, arguments,
                                                        reduce == MEAN, counts, winners);
      }
    };
    with_lanes<T>(arguments.channels, {arguments.source, arguments.output, winners}, run);
  });
}

void launch_pool_backward(Context& context, const PoolArguments& arguments, const int32_t* counts,
                          const int32_t* winners) {
  with_float(arguments.type, [&]<class T>(T) {
    const auto run = [&]<int kLanes>(std::integral_constant<int, kLanes>) {
      launch<pool_backward<T, kLanes>>(context, "pool_backward",
                                       arguments.rows * (arguments.channels / kLanes), arguments,
                                       counts, winners);
    };
    with_lanes<T>(arguments.channels, {arguments.source, arguments.output, winners}, run);
  });
}

}  // namespace voxops::cuda
