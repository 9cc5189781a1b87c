#pragma once

#include "support/team_sum.cuh"

namespace voxops::cuda {

/// One flag per item, stored so that the flags before any item are counted with a single load.
struct FlagRanks {
  struct alignas(8) Word {
    unsigned flags;  ///< of 32 items
    int before;      ///< how many items before those are flagged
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
    const WarpShare share(count);
    int seen = 0;
    share.for_each_converged(flag, [&](int item, bool /*exists*/, bool holds) {
      const unsigned flags = __ballot_sync(kFullWarp, holds);
      if (lane_id() == 0) {
        words[item / kWarpSize] = {.flags = flags, .before = seen};
      }
      seen += __popc(flags);
    });
    const TeamSum sum = sum_over_warps(seen, block_totals);
    for (int word = share.begin / kWarpSize + lane_id(); word * kWarpSize < share.end;
         word += kWarpSize) {
      words[word].before += sum.earlier;
    }
    __syncwarp();
    return sum.all;
  }
};

}  // namespace voxops::cuda
