#pragma once

// The launchers of ordinary kernels, and the helpers that tell a thread its work.

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "support/context.h"

namespace voxops::cuda {

/// The architecture that is being compiled for, as in 860. 0 on the host.
#ifdef __CUDA_ARCH__
inline constexpr int kArchitecture = __CUDA_ARCH__;
#else
inline constexpr int kArchitecture = 0;
#endif

/// Whether the code that is being compiled runs on Hopper alone, and so may use all that it has.
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kIsHoppersOwn = true;
#else
inline constexpr bool kIsHoppersOwn = false;
#endif

inline constexpr int kWarpSize = 32;
inline constexpr unsigned kFullWarp = 0xFFFFFFFF;

inline constexpr int kBlockThreads = 256;

__device__ inline int lane_id() {
  return threadIdx.x % kWarpSize;
}

__device__ inline int warp_id() {
  return threadIdx.x / kWarpSize;
}

/// Returns a pointer into global memory unchanged, but hides how it was computed. The compiler then
/// keeps it in registers, where it would otherwise repeat that computation at each use.
template <class T>
__device__ T* in_registers(T* pointer) {
  asm volatile("" : "+l"(pointer));
  __builtin_assume(__isGlobal(pointer));
  return pointer;
}

/// Calls `body` once for each item of [0, count), shared among the threads of the grid.
template <class Body>
__device__ void for_each_item(int64_t count, const Body& body) {
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t item = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; item < count; item += step) {
    body(item);
  }
}

/// Calls `body` with a whole warp for each item of [0, count), shared among the warps of the grid.
template <class Body>
__device__ void for_each_warp_item(int count, const Body& body) {
  const unsigned warps = blockDim.x / kWarpSize;
  for (unsigned item = blockIdx.x * warps + warp_id(); item < count; item += gridDim.x * warps) {
    body(static_cast<int>(item));
  }
}

/// Work that is done at its first use on each device. Threads that race may each do it.
class OncePerDevice {
 public:
  /// The result of compute(), which must be positive.
  template <class Compute>
  int get(const Context& context, const Compute& compute) {
    std::atomic<int>& value = values_.at(context.device());
    if (value == 0) {
      value = compute();
    }
    return value;
  }

  template <class Action>
  void run(const Context& context, const Action& action) {
    get(context, [&] {
      action();
      return 1;
    });
  }

 private:
  std::array<std::atomic<int>, 128> values_{};
};

inline int processor_count(const Context& context) {
  static OncePerDevice known;
  return known.get(context, [&] {
    int count = 0;
    context.check(cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, context.device()),
                  "counting the multiprocessors");
    return count;
  });
}

/// How to launch a kernel. `shared_bytes_limit` and `prefers_shared_memory` are properties of the
/// kernel, set at its first launch on a device, so all of its launches must agree on them.
struct Grid {
  int64_t blocks;
  int layers = 1;  ///< gridDim.y
  int threads = kBlockThreads;
  int shared_bytes = 0;  ///< of dynamic shared memory, in this launch
  /// The most that any launch asks for. It is needed above CUDA's default limit of 48 KiB.
  int shared_bytes_limit = 0;
  /// Gives as much of a multiprocessor's L1 cache as possible to shared memory.
  bool prefers_shared_memory = false;
  /// Lets the kernel start once the one before it has called let_next_kernel_overlap(). It must
  /// then call wait_for_overlapped_kernel() before it touches that kernel's data. Code that was
  /// compiled for a GPU before Hopper starts in its turn.
  bool overlaps = false;
};

/// Allows the stream's next kernel to start early, if that is launched with Grid::overlaps.
__device__ inline void let_next_kernel_overlap() {
  if constexpr (kArchitecture >= 900) {
    asm volatile("griddepcontrol.launch_dependents;");
  }
}

/// Returns once the kernel before has finished and its writes are visible.
__device__ inline void wait_for_overlapped_kernel() {
  if constexpr (kArchitecture >= 900) {
    asm volatile("griddepcontrol.wait;" ::: "memory");
  }
}

/// Whether the two functions above do anything in the code of `kKernel` that this device runs. The
/// device's own age does not tell, since a new one may run code that was compiled for an old one.
template <auto kKernel>
bool can_overlap(const Context& context, const char* name) {
  static OncePerDevice known;
  const int compiled_for = known.get(context, [&] {
    cudaFuncAttributes attributes{};
    context.check(cudaFuncGetAttributes(&attributes, kKernel), name);
    return attributes.ptxVersion;
  });
  return compiled_for >= 90;
}

/// Sets the properties of a kernel that `grid` asks for, once on each device.
template <auto kKernel>
void configure_kernel(const Context& context, const char* name, const Grid& grid) {
  static OncePerDevice configured;
  configured.run(context, [&] {
    if (grid.shared_bytes_limit > 0) {
      context.check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                         grid.shared_bytes_limit),
                    name);
    }
    if (grid.prefers_shared_memory) {
      context.check(cudaFuncSetAttribute(kKernel, cudaFuncAttributePreferredSharedMemoryCarveout,
                                         cudaSharedmemCarveoutMaxShared),
                    name);
    }
  });
}

/// Launches `kKernel` on the context's stream, unless there are no blocks. An error quotes `name`.
template <auto kKernel, class... Arguments>
void launch_blocks(const Context& context, const char* name, Grid grid, Arguments... arguments) {
  if (grid.blocks == 0) {
    return;
  }
  configure_kernel<kKernel>(context, name, grid);
  context.check(grid.blocks <= INT32_MAX ? cudaSuccess : cudaErrorInvalidConfiguration, name);
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization,
                              .val = {.programmaticStreamSerializationAllowed = 1}};
  const bool overlaps = grid.overlaps && can_overlap<kKernel>(context, name);
  const cudaLaunchConfig_t config{.gridDim = dim3(grid.blocks, grid.layers),
                                  .blockDim = dim3(grid.threads),
                                  .dynamicSmemBytes = static_cast<size_t>(grid.shared_bytes),
                                  .stream = context.stream(),
                                  .attrs = &overlap,
                                  .numAttrs = overlaps ? 1U : 0U};
  context.check(cudaLaunchKernelEx(&config, kKernel, arguments...), name);
}

/// Launches about one thread per item, for a kernel that calls for_each_item().
template <auto kKernel, class... Arguments>
void launch(const Context& context, const char* name, int64_t items, Arguments... arguments) {
  const int64_t blocks = std::min<int64_t>(ceil_div(items, kBlockThreads), 1 << 30);
  launch_blocks<kKernel>(context, name, {.blocks = blocks}, arguments...);
}

}  // namespace voxops::cuda
