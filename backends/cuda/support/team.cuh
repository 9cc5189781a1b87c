#pragma once

// Building blocks of cooperative kernels.

#include <cooperative_groups.h>

#include "support/launch.cuh"
#include "support/warp.cuh"

namespace voxops::cuda {

__device__ inline void grid_barrier() {
  cooperative_groups::this_grid().sync();
}

/// A warp's part of [0, count). The parts ascend with the warps, and start at multiples of 32.
struct WarpShare {
  int begin;
  int end;

  __device__ explicit WarpShare(int count) {
    const int threads = gridDim.x * kTeamThreads;
    const int length = (count + threads - 1) / threads * kWarpSize;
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
