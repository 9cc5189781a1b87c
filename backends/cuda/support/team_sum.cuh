#pragma once

#include <cub/block/block_reduce.cuh>

#include "support/team.cuh"

namespace voxops::cuda {

/// Two sums over the parts of a team, as one of those parts sees them.
struct alignas(8) TeamSum {
  int earlier;  ///< over the parts before this one
  int all;

  __device__ TeamSum operator+(const TeamSum& other) const {
    return {.earlier = earlier + other.earlier, .all = all + other.all};
  }
};

/// Adds up one value for each warp, which all of its lanes pass. Called by the whole grid, for
/// which it is a barrier. `block_totals` is scratch memory for kMaxTeamBlocks values.
__device__ inline TeamSum sum_over_warps(int of_warp, int* block_totals) {
  using Reduce = cub::BlockReduce<TeamSum, kTeamThreads>;
  __shared__ Reduce::TempStorage reduce_storage;
  __shared__ int warp_totals[kTeamWarps];
  __shared__ TeamSum over_blocks;

  if (lane_id() == 0) {
    warp_totals[warp_id()] = of_warp;
  }
  __syncthreads();
  int earlier_in_block = 0;
  for (int warp = 0; warp < warp_id(); ++warp) {
    earlier_in_block += warp_totals[warp];
  }
  if (threadIdx.x == kTeamThreads - 1) {
    block_totals[blockIdx.x] = earlier_in_block + of_warp;
  }
  grid_barrier();

  static_assert(kMaxTeamBlocks <= kTeamThreads, "a thread reads the total of one block");
  const int theirs = threadIdx.x < gridDim.x ? block_totals[threadIdx.x] : 0;
  const TeamSum sum =
      Reduce(reduce_storage)
          .Sum(TeamSum{.earlier = threadIdx.x < blockIdx.x ? theirs : 0, .all = theirs});
  if (threadIdx.x == 0) {
    over_blocks = sum;
  }
  __syncthreads();
  return {.earlier = over_blocks.earlier + earlier_in_block, .all = over_blocks.all};
}

}  // namespace voxops::cuda
