#pragma once

// A cooperative kernel chains several phases with grid-wide barriers. At the size of one scan, a
// launch per phase would cost more than the phases do. Its blocks, which all run at the same time,
// are called a team.

#include <cooperative_groups.h>

#include "support/launch.cuh"
#include "support/warp.cuh"

namespace voxops::cuda {

inline constexpr int kTeamThreads = 512;
inline constexpr int kTeamWarps = kTeamThreads / kWarpSize;
inline constexpr int kMaxTeamBlocks = 320;
inline constexpr int kItemsPerTeamBlock = 2 * kTeamThreads;  ///< until the device is full

/// Declares a cooperative kernel with few enough registers for two blocks on a multiprocessor. Its
/// team then has one on each (see largest_team()).
#define VOXOPS_COOPERATIVE __global__ __launch_bounds__(kTeamThreads, 2)

/// Declares one with few enough registers for three, whose team then has two blocks on each. This
/// suits a kernel that mostly waits for dependent loads. Turing has no room for so many threads.
#define VOXOPS_COOPERATIVE_DENSE \
  __global__ __launch_bounds__(kTeamThreads, kArchitecture >= 800 ? 3 : 2)

/// The most blocks that launch_cooperative() uses for so many items, for sizing scratch memory.
inline int team_blocks(int64_t items) {
  return static_cast<int>(std::min<int64_t>(items / kItemsPerTeamBlock + 1, kMaxTeamBlocks));
}

/// The most blocks of a team, which leave at least a quarter of the device to other streams.
///
/// A team cannot start before all of its blocks find room at once. One that needed the whole device
/// would wait for the end of any kernel on another stream, such as the all-reduce that runs beside
/// a backward pass.
template <auto kKernel>
int largest_team(const Context& context, const char* name) {
  static OncePerDevice known;
  return known.get(context, [&] {
    int per_processor = 0;
    context.check(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, kKernel, kTeamThreads, 0),
        name);
    const int processors = processor_count(context);
    const int allowed = std::max(processors * per_processor * 3 / 4, 1);
    // Blocks have equal shares of the work, so a team is fastest when it spreads evenly.
    return allowed < processors ? allowed : std::min(allowed / processors, 2) * processors;
  });
}

/// Launches a team of at least one block. `items` only sets its size: the kernel must share out its
/// work among however many blocks it gets.
template <auto kKernel, class... Arguments>
void launch_cooperative(const Context& context, const char* name, int64_t items,
                        Arguments... arguments) {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  cudaLaunchConfig_t config{};
  config.gridDim = std::min(team_blocks(items), largest_team<kKernel>(context, name));
  config.blockDim = kTeamThreads;
  config.stream = context.stream();
  config.attrs = &attribute;
  config.numAttrs = 1;
  cudaError_t status = cudaLaunchKernelEx(&config, kKernel, arguments...);
  // A green context has only some of the device's multiprocessors.
  while (status == cudaErrorCooperativeLaunchTooLarge && config.gridDim.x > 1) {
    cudaGetLastError();
    config.gridDim.x /= 2;
    status = cudaLaunchKernelEx(&config, kKernel, arguments...);
  }
  context.check(status, name);
}

__device__ inline void grid_barrier() {
  cooperative_groups::this_grid().sync();
}

/// A warp's part of [0, count). The parts ascend with the warps, and start at multiples of 32.
struct WarpShare {
  int begin;
  int end;

  /// The length of every part but the last ones.
  __device__ static int length_for(int count) {
    const int threads = gridDim.x * kTeamThreads;
    return (count + threads - 1) / threads * kWarpSize;
  }

  __device__ explicit WarpShare(int count) {
    const int length = length_for(count);
    begin = (blockIdx.x * kTeamWarps + warp_id()) * length;
    end = min(begin + length, count);
  }

  /// Calls body(item) with one item per lane, in ascending order.
  template <class Body>
  __device__ void for_each(const Body& body) const {
    for (int item = begin + lane_id(); item < end; item += kWarpSize) {
      body(item);
    }
  }

  /// Calls use(item, exists, load(item)) with whole warps, in ascending order. Several loads are in
  /// flight at a time, and only items that exist are loaded.
  template <class Load, class Use>
  __device__ void for_each_converged(const Load& load, const Use& use) const {
    constexpr int kBatch = 4;
    for (int first = begin; first < end; first += kBatch * kWarpSize) {
      decltype(load(0)) loaded[kBatch] = {};
#pragma unroll
      for (int step = 0; step < kBatch; ++step) {
        if (const int item = first + step * kWarpSize + lane_id(); item < end) {
          loaded[step] = load(item);
        }
      }
#pragma unroll
      for (int step = 0; step < kBatch; ++step) {
        if (const int start = first + step * kWarpSize; start < end) {
          use(start + lane_id(), start + lane_id() < end, loaded[step]);
        }
      }
    }
  }
};

/// Gives the host the `count` of the grid's first thread, which ends Context::rows_to_allocate().
/// The host then reads `failed`, so every report of a failure must lie before a grid barrier or in
/// an earlier kernel.
__device__ inline void post_count(Mailbox* mailbox, int count) {
  if (blockIdx.x == 0 && threadIdx.x == 0) {
    mailbox->count = count;
  }
}

/// Marks the mailbox as failed unless every thread of the block succeeded. Called by the whole
/// block, so that only one thread makes the slow write to host memory.
__device__ inline void report_failure_unless(bool succeeded, Mailbox* mailbox) {
  if (__syncthreads_and(succeeded) == 0 && threadIdx.x == 0) {
    mailbox->failed = 1;
    __threadfence_system();
  }
}

}  // namespace voxops::cuda
