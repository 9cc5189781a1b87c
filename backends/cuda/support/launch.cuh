#pragma once

// Every launch goes through one of the two functions here.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "support/context.h"

namespace voxops::cuda {

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarp = 0xFFFFFFFF;

inline constexpr int kBlockThreads = 256;

/// Calls `body` once for each item of [0, count), shared among the threads of the grid.
template <class Body>
__device__ void for_each_item(int64_t count, const Body& body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += step) {
    body(item);
  }
}

/// Launches about one thread per item, in blocks of kBlockThreads, or nothing if there are none.
template <auto kKernel, class... Arguments>
void launch(const Context& context, const char* name, int64_t items, Arguments... arguments) {
  if (items == 0) {
    return;
  }
  const int64_t blocks = std::min<int64_t>((items + kBlockThreads - 1) / kBlockThreads, 1 << 30);
  kKernel<<<static_cast<unsigned>(blocks), kBlockThreads, 0, context.stream()>>>(arguments...);
  context.check(cudaGetLastError(), name);
}

// A cooperative kernel chains several phases with grid-wide barriers. At the size of one scan, a
// launch per phase would cost more than the phases do.

inline constexpr int kTeamThreads = 512;
inline constexpr int kTeamWarps = kTeamThreads / kWarpSize;
inline constexpr int kMaxTeamBlocks = 320;

#define VOXOPS_COOPERATIVE __global__ __launch_bounds__(kTeamThreads, 2)

/// The most blocks that launch_cooperative() uses for so many items, for sizing scratch memory.
inline int team_blocks(int64_t items) {
  return static_cast<int>(std::min<int64_t>(items / (2 * kTeamThreads) + 1, kMaxTeamBlocks));
}

/// The blocks that can wait for each other: those that the device holds at one time.
template <auto kKernel>
int resident_blocks(const Context& context, const char* name) {
  static std::array<std::atomic<int>, 128> known;
  std::atomic<int>& blocks = known.at(context.device());
  if (blocks == 0) {
    int processors = 0;
    int per_processor = 0;
    context.check(
        cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, context.device()),
        name);
    context.check(
        cudaOccupancyMaxActiveBlocksPerMultiprocessor(&per_processor, kKernel, kTeamThreads, 0),
        name);
    blocks = processors * std::min(per_processor, 2);
  }
  return blocks;
}

template <auto kKernel, class... Arguments>
void launch_cooperative(const Context& context, const char* name, int64_t items,
                        Arguments... arguments) {
  cudaLaunchAttribute attribute{.id = cudaLaunchAttributeCooperative, .val = {.cooperative = 1}};
  cudaLaunchConfig_t config{};
  config.gridDim = std::min(team_blocks(items), resident_blocks<kKernel>(context, name));
  config.blockDim = kTeamThreads;
  config.stream = context.stream();
  config.attrs = &attribute;
  config.numAttrs = 1;
  context.check(cudaLaunchKernelEx(&config, kKernel, arguments...), name);
}

}  // namespace voxops::cuda
