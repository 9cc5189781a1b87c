#include <cub/warp/warp_scan.cuh>

#include "convolution/table_runs.cuh"
#include "support/team.cuh"

namespace voxops::cuda {
namespace {

/// Stores the planes of `offset` in the warp's share of rows, and returns the number of its pairs.
__device__ int count_pairs(const NeighborTable& table, int offset, uint32_t* planes) {
  const WarpShare share(table.rows);
  int count = 0;
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    const uint32_t plane = plane_of(table, first, offset);
    planes[int64_t{first / kWarpSize} * table.volume + offset] = plane;
    count += __popc(plane);
  }
  return count;
}

/// Writes the pairs of the warp's share of rows at 32 offsets, from `first_offset` on. Lane i gives
/// the `place` in the list where the pairs of the i-th of those offsets start. Each lane then takes
/// a row, so that the warp stores an offset's pairs side by side.
__device__ void write_pairs(const NeighborTable& table, int first_offset, const uint32_t* planes,
                            Pair* pairs, int64_t place) {
  constexpr int kBatch = 8;  // So many offsets have their entries in flight together.
  static_assert(kWarpSize % kBatch == 0);
  const int offsets = min(table.volume - first_offset, kWarpSize);
  const WarpShare share(table.rows);
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    const int row = first + lane_id();
    const int32_t* entries = table.entries + int64_t{row} * table.volume + first_offset;
    const int64_t run = int64_t{first / kWarpSize} * table.volume + first_offset;
    const uint32_t my_plane = lane_id() < offsets ? planes[run + lane_id()] : 0;
    for (int start = 0; start < offsets; start += kBatch) {
      uint32_t batch[kBatch];
      int32_t sources[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        batch[i] = from_lane(my_plane, start + i);
        sources[i] = (batch[i] >> lane_id() & 1) != 0 ? entries[start + i] : -1;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        const int64_t next = from_lane(place, start + i) + __popc(batch[i] & lanes_below());
        if (sources[i] >= 0) {
          pairs[next] = {.source = sources[i], .target = row};
        }
      }
    }
    place += __popc(my_plane);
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
///
/// `planes` [run][offset] spare the writing a second look at the gaps.
VOXOPS_COOPERATIVE void list_pairs(NeighborTable table, uint32_t* planes, int* of_warp,
                                   int64_t* of_block, Pair* pairs, int64_t* starts) {
  const int volume = table.volume;
  int* in_block = of_warp + int64_t{blockIdx.x} * kTeamWarps * volume;
  for (int offset = lane_id(); offset < volume; offset += kWarpSize) {
    in_block[warp_id() * volume + offset] = count_pairs(table, offset, planes);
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
  for (int first_offset = 0; first_offset < volume; first_offset += kWarpSize) {
    const int offset = min(first_offset + lane_id(), volume - 1);
    write_pairs(table, first_offset, planes, pairs,
                starts[offset] + of_block[offset * gridDim.x + blockIdx.x] +
                    in_block[warp_id() * volume + offset]);
  }
}

}  // namespace

void launch_list_pairs(Context& context, const NeighborTable& table, Pair* pairs, int64_t* starts) {
  const int64_t counts = int64_t{team_blocks(table.rows)} * table.volume;
  const auto [planes, of_warp, of_block] = context.scratch<uint32_t, int, int64_t>(
      int64_t{ceil_div(table.rows, kWarpSize)} * table.volume, counts * kTeamWarps, counts);
  launch_cooperative<list_pairs>(context, "list_pairs", table.rows, table, planes, of_warp,
                                 of_block, pairs, starts);
}

}  // namespace voxops::cuda
