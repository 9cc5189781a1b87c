#include <cub/warp/warp_scan.cuh>

#include "convolution/table_runs.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

/// Calls use(row, source) for each pair of `offset` in the warp's share of rows, in order.
template <class Use>
__device__ void for_each_pair(const NeighborTable& table, int offset, const Use& use) {
  const WarpShare share(table.rows);
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    RunColumn(table, first, offset).for_each_source([&](int i, int32_t source) {
      use(first + i, source);
    });
  }
}

/// A warp turns `count` values into their exclusive sums, and returns the total.
__device__ int64_t scan_in_place(int64_t* values, int count) {
  using Scan = cub::WarpScan<int64_t>;
  __shared__ typename Scan::TempStorage storage[kTeamWarps];
  int64_t before = 0;
  for (int i = lane_id(); i < ceil_div(count, kWarpSize) * kWarpSize; i += kWarpSize) {
    int64_t sum = 0;
    int64_t total = 0;
    Scan(storage[warp_id()]).ExclusiveSum(i < count ? values[i] : 0, sum, total);
    if (i < count) {
      values[i] = before + sum;
    }
    before += total;
  }
  return before;
}

/// Each warp counts its pairs of each offset, and three scans turn the counts into the place of its
/// first pair. That place is the sum of:
/// - `of_warp` [block][warp][offset]: the offset's pairs in earlier warps of the block;
/// - `of_block` [offset][block]: the offset's pairs in earlier blocks;
/// - `starts` [offset]: the pairs of earlier offsets.
VOXOPS_COOPERATIVE void list_pairs(NeighborTable table, int* of_warp, int64_t* of_block,
                                   Pair* pairs, int64_t* starts) {
  const int volume = table.volume;
  int* in_block = of_warp + int64_t{blockIdx.x} * kTeamWarps * volume;
  for (int offset = lane_id(); offset < volume; offset += kWarpSize) {
    int count = 0;
    for_each_pair(table, offset, [&](int /*row*/, int /*source*/) { ++count; });
    in_block[warp_id() * volume + offset] = count;
  }
  __syncthreads();
  for (int offset = threadIdx.x; offset < volume; offset += kTeamThreads) {
    int counts[kTeamWarps];
    int before = 0;
#pragma unroll
    for (int warp = 0; warp < kTeamWarps; ++warp) {
      counts[warp] = in_block[warp * volume + offset];
    }
#pragma unroll
    for (int warp = 0; warp < kTeamWarps; ++warp) {
      in_block[warp * volume + offset] = before;
      before += counts[warp];
    }
    of_block[offset * gridDim.x + blockIdx.x] = before;
  }
  grid_barrier();
  for (int offset = warp_id() * gridDim.x + blockIdx.x; offset <= volume;
       offset += kTeamWarps * gridDim.x) {
    const int64_t total =
        offset < volume ? scan_in_place(of_block + offset * gridDim.x, gridDim.x) : 0;
    if (lane_id() == 0) {
      starts[offset] = total;
    }
  }
  grid_barrier();
  if (blockIdx.x == 0 && warp_id() == 0) {
    scan_in_place(starts, volume + 1);
  }
  grid_barrier();
  for (int offset = lane_id(); offset < volume; offset += kWarpSize) {
    Pair* next = pairs + starts[offset] + of_block[offset * gridDim.x + blockIdx.x] +
                 in_block[warp_id() * volume + offset];
    for_each_pair(table, offset,
                  [&](int row, int source) { *next++ = {.source = source, .target = row}; });
  }
}

}  // namespace

void launch_list_pairs(Context& context, const NeighborTable& table, Pair* pairs, int64_t* starts) {
  const int64_t counts = int64_t{team_blocks(table.rows)} * table.volume;
  const auto [of_warp, of_block] = context.scratch<int, int64_t>(counts * kTeamWarps, counts);
  launch_cooperative<list_pairs>(context, "list_pairs", table.rows, table, of_warp, of_block, pairs,
                                 starts);
}

}  // namespace voxops::cuda
