#pragma once

#include <cub/block/block_reduce.cuh>

#include "support/team.cuh"

namespace voxops::cuda {

/// One flag per item, stored so that the flags before any item are counted with a single load.
struct FlagRanks {
  struct alignas(8) Word {
    unsigned flags;
    int before;
  };

  Word* words;        ///< [words_for(count)]
  int* block_totals;  ///< [kMaxTeamBlocks]

  static constexpr int words_for(int count) { return (count + kWarpSize - 1) / kWarpSize; }

  __device__ bool flagged(int item) const {
    return (words[item / kWarpSize].flags >> (item % kWarpSize) & 1) != 0;
  }

  __device__ int before(int item) const {
    const Word word = words[item / kWarpSize];
    return word.before + __popc(word.flags & ((1U << (item % kWarpSize)) - 1));
  }

  /// Evaluates `flag` once for each item and returns how many hold. Called by the whole grid.
  /// Afterwards a warp may query its own WarpShare(count), and any item after a grid barrier.
  template <class Flag>
  __device__ int build(int count, const Flag& flag) const {
    using Reduce = cub::BlockReduce<int2, kTeamThreads>;
    __shared__ typename Reduce::TempStorage reduce_storage;
    __shared__ int warp_totals[kTeamWarps];
    __shared__ int2 before_block_and_total;

    const WarpShare share(count);
    int seen = 0;
    share.for_each_converged(flag, [&](int item, bool /*exists*/, bool holds) {
      const unsigned flags = __ballot_sync(kFullWarp, holds);
      if (lane_id() == 0) {
        words[item / kWarpSize] = {flags, seen};
      }
      seen += __popc(flags);
    });
    if (lane_id() == 0) {
      warp_totals[warp_id()] = seen;
    }
    __syncthreads();
    int before_warp = 0;
    for (int warp = 0; warp < warp_id(); ++warp) {
      before_warp += warp_totals[warp];
    }
    if (threadIdx.x == kTeamThreads - 1) {
      block_totals[blockIdx.x] = before_warp + seen;
    }
    grid_barrier();

    static_assert(kMaxTeamBlocks <= kTeamThreads);
    const int theirs = threadIdx.x < gridDim.x ? block_totals[threadIdx.x] : 0;
    const int2 sums = Reduce(reduce_storage)
                          .Reduce(int2{threadIdx.x < blockIdx.x ? theirs : 0, theirs},
                                  [](int2 a, int2 b) { return int2{a.x + b.x, a.y + b.y}; });
    if (threadIdx.x == 0) {
      before_block_and_total = sums;
    }
    __syncthreads();
    for (int word = share.begin / kWarpSize + lane_id(); word * kWarpSize < share.end;
         word += kWarpSize) {
      words[word].before += before_block_and_total.x + before_warp;
    }
    __syncwarp();
    return before_block_and_total.y;
  }
};

}  // namespace voxops::cuda
