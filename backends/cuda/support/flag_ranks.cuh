#pragma once

#include <cub/block/block_reduce.cuh>

#include "support/team.cuh"

namespace voxops::cuda {

/// One flag per item, stored so that the flags before any item are counted with a single load.
struct FlagRanks {
  struct alignas(8) Word {
    unsigned flags;  ///< of 32 items
    int before;      ///< how many items before those are flagged
  };

  /// Numbers of flagged items, as one block sees them.
  struct alignas(8) Counts {
    int in_earlier_blocks;
    int in_all_blocks;

    __device__ Counts operator+(const Counts& other) const {
      return {.in_earlier_blocks = in_earlier_blocks + other.in_earlier_blocks,
              .in_all_blocks = in_all_blocks + other.in_all_blocks};
    }
  };

  Word* words;        ///< [words_for(count)]
  int* block_totals;  ///< [kMaxTeamBlocks]

  static constexpr int words_for(int count) { return (count + kWarpSize - 1) / kWarpSize; }

  __device__ bool flagged(int item) const {
    return (words[item / kWarpSize].flags >> (item % kWarpSize) & 1) != 0;
  }

  /// How many items before `item` are flagged.
  __device__ int before(int item) const {
    const Word word = words[item / kWarpSize];
    return word.before + __popc(word.flags & ((1U << (item % kWarpSize)) - 1));
  }

  /// Evaluates `flag` once for each item and returns how many hold. Called by the whole grid.
  /// Afterwards a warp may query its own WarpShare(count), and any item after a grid barrier.
  template <class Flag>
  __device__ int build(int count, const Flag& flag) const {
    using Reduce = cub::BlockReduce<Counts, kTeamThreads>;
    __shared__ typename Reduce::TempStorage reduce_storage;
    __shared__ int warp_totals[kTeamWarps];
    __shared__ Counts counts;

    const WarpShare share(count);
    int seen = 0;
    share.for_each_converged(flag, [&](int item, bool /*exists*/, bool holds) {
      const unsigned flags = __ballot_sync(kFullWarp, holds);
      if (lane_id() == 0) {
        words[item / kWarpSize] = {.flags = flags, .before = seen};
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

    static_assert(kMaxTeamBlocks <= kTeamThreads, "a thread reads the total of one block");
    const int theirs = threadIdx.x < gridDim.x ? block_totals[threadIdx.x] : 0;
    const Counts sums = Reduce(reduce_storage)
                            .Sum(Counts{.in_earlier_blocks = threadIdx.x < blockIdx.x ? theirs : 0,
                                        .in_all_blocks = theirs});
    if (threadIdx.x == 0) {
      counts = sums;
    }
    __syncthreads();
    for (int word = share.begin / kWarpSize + lane_id(); word * kWarpSize < share.end;
         word += kWarpSize) {
      words[word].before += counts.in_earlier_blocks + before_warp;
    }
    __syncwarp();
    return counts.in_all_blocks;
  }
};

}  // namespace voxops::cuda
