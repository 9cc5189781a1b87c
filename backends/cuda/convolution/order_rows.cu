#include "convolution/plans.h"
#include "support/radix_sort.cuh"

namespace voxops::cuda {
namespace {

/// Stores as each row's key its mask, which has a bit for each offset at which the row has a
/// neighbour. Above 32 offsets, neighbouring ones share a bit. Lane i returns how many rows of the
/// warp's share have bit i.
__device__ int find_masks(const NeighborTable& table, KeyedRow* items) {
  const int per_bit = ceil_div(table.volume, kWarpSize);
  const WarpShare share(table.rows);
  int count = 0;
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    unsigned rows_with_my_bit = 0;
    for (int offset = lane_id() * per_bit; offset < (lane_id() + 1) * per_bit; ++offset) {
#pragma unroll
      for (int i = 0; i < kWarpSize; ++i) {
        rows_with_my_bit |= unsigned{table.at(first + i, offset) >= 0} << i;
      }
    }
    count += __popc(rows_with_my_bit);
    unsigned mask = 0;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      const unsigned of_row = __ballot_sync(kFullWarp, rows_with_my_bit >> i & 1);
      mask = i == lane_id() ? of_row : mask;
    }
    if (const int row = first + lane_id(); row < share.end) {
      items[row] = {.key = mask, .row = row};
    }
  }
  return count;
}

/// The place of `code` in the Gray sequence, in which neighbouring codes differ in one bit.
__device__ unsigned gray_rank(unsigned code) {
#pragma unroll
  for (int shift = 1; shift < 32; shift *= 2) {
    code ^= code >> shift;
  }
  return code;
}

/// Sorts by the masks' rank in Gray order, with the rarest offset as the top bit. On real scans a
/// tile then holds less than half the gaps that it has in the order of the coordinates.
VOXOPS_COOPERATIVE void order_rows(NeighborTable table, RadixSorter sorter, int* block_counts,
                                   int32_t* order) {
  __shared__ int counts[kWarpSize];
  __shared__ int totals[kWarpSize];
  if (warp_id() == 0) {
    counts[lane_id()] = 0;
    totals[lane_id()] = 0;
  }
  __syncthreads();
  atomicAdd(counts + lane_id(), find_masks(table, sorter.items()));
  __syncthreads();
  if (warp_id() == 0) {
    block_counts[blockIdx.x * kWarpSize + lane_id()] = counts[lane_id()];
  }
  grid_barrier();
  int sum = 0;
#pragma unroll 8
  for (int block = warp_id(); block < gridDim.x; block += kTeamWarps) {
    sum += block_counts[block * kWarpSize + lane_id()];
  }
  atomicAdd(totals + lane_id(), sum);
  __syncthreads();

  // A bit that all rows or none have needs no place in the key.
  const auto varies = [&](int bit) { return totals[bit] > 0 && totals[bit] < table.rows; };
  const int bits = __popc(__ballot_sync(kFullWarp, varies(lane_id())));
  // Lane i finds the place of bit i in the key: above every bit that more rows have.
  int commoner = 0;
  for (int bit = 0; bit < kWarpSize; ++bit) {
    const int lead = totals[bit] - totals[lane_id()];
    commoner += varies(bit) && (lead > 0 || (lead == 0 && bit < lane_id()));
  }
  const unsigned my_place = varies(lane_id()) ? 1U << commoner : 0;

  KeyedRow* items = sorter.items();
  const auto load_mask = [&](int row) { return items[row].key; };
  const auto store_key = [&](int row, bool exists, unsigned mask) {
    unsigned rearranged = 0;
#pragma unroll
    for (int bit = 0; bit < kWarpSize; ++bit) {
      const unsigned place = __shfl_sync(kFullWarp, my_place, bit);
      rearranged |= (mask >> bit & 1) != 0 ? place : 0;
    }
    // The complement reverses the order, so that rows with the rare offsets come first. They have
    // the most neighbours, and the longest tiles should start first.
    if (exists) {
      items[row].key = ~gray_rank(rearranged);
    }
  };
  WarpShare(table.rows).for_each_converged(load_mask, store_key);
  sorter.sort(bits);
  WarpShare(table.rows).for_each([&](int place) { order[place] = sorter.items()[place].row; });
}

}  // namespace

void launch_order_rows(Context& context, const NeighborTable& table, int32_t* order) {
  launch_cooperative<order_rows>(
      context, "order_rows", table.rows, table, RadixSorter(context, table.rows),
      std::get<0>(context.scratch<int>(kMaxTeamBlocks * kWarpSize)), order);
}

}  // namespace voxops::cuda
