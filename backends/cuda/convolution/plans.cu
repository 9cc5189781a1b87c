#include "convolution/plans.h"
#include "support/radix_sort.cuh"

namespace voxops::cuda {
namespace {

__device__ bool is_present(const NeighborTable& table, int row, int offset) {
  const int32_t entry = row < table.rows && offset < table.volume
                            ? __ldg(table.entries + int64_t{row} * table.volume + offset)
                            : -1;
  return static_cast<unsigned>(entry) < table.sources;
}

/// Stores each row's mask of offsets as its key, and returns how many rows of the warp's share have
/// this lane's bit. Above 32 offsets, neighbouring ones share a bit.
__device__ int find_masks(const NeighborTable& table, KeyedRow* items) {
  const int per_bit = ceil_div(table.volume, kWarpSize);
  const WarpShare share(table.rows);
  int count = 0;
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    unsigned rows_with_my_bit = 0;
    for (int offset = lane_id() * per_bit; offset < (lane_id() + 1) * per_bit; ++offset) {
#pragma unroll
      for (int i = 0; i < kWarpSize; ++i) {
        rows_with_my_bit |= unsigned{is_present(table, first + i, offset)} << i;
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
      items[row] = {mask, row};
    }
  }
  return count;
}

/// Sorts by the masks' rank in Gray order, with the rarest offset as the top bit. On real scans a
/// tile then holds less than half the gaps that it has in the order of the coordinates.
VOXOPS_COOPERATIVE void order_rows(NeighborTable table, RadixSorter sorter, int* block_counts,
                                   int32_t* order) {
  __shared__ int counts[kWarpSize];
  __shared__ int totals[kWarpSize];
  if (warp_id() == 0) {
    counts[lane_id()] = totals[lane_id()] = 0;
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
  int commoner = 0;
  for (int bit = 0; bit < kWarpSize; ++bit) {
    const int lead = totals[bit] - totals[lane_id()];
    commoner += varies(bit) && (lead > 0 || (lead == 0 && bit < lane_id()));
  }
  const unsigned my_place = varies(lane_id()) ? 1U << commoner : 0;

  KeyedRow* items = sorter.items();
  WarpShare(table.rows)
      .for_each_converged([&](int row) { return items[row].key; },
                          [&](int row, bool exists, unsigned mask) {
                            unsigned key = 0;
#pragma unroll
                            for (int bit = 0; bit < kWarpSize; ++bit) {
                              const unsigned place = __shfl_sync(kFullWarp, my_place, bit);
                              key |= (mask >> bit & 1) != 0 ? place : 0;
                            }
#pragma unroll
                            for (int shift = 1; shift < 32; shift *= 2) {
                              key ^= key >> shift;
                            }
                            if (exists) {
                              items[row].key = ~key;
                            }
                          });
  sorter.sort(bits);
  WarpShare(table.rows).for_each([&](int place) { order[place] = sorter.items()[place].row; });
}

/// Calls body(slot, row, offset, lanes whose row has it) with a warp for each run of rows.
template <class Body>
__device__ void for_each_run(const NeighborTable& table, const Body& body) {
  static_assert(kRunRows == kWarpSize);
  const int64_t runs = ceil_div(table.rows, kRunRows);
  for_each_item(runs * kRunRows, [&](int64_t row) {
#pragma unroll 4
    for (int offset = 0; offset < table.volume; ++offset) {
      body(offset * runs + row / kRunRows, static_cast<int>(row), offset,
           __ballot_sync(kFullWarp, is_present(table, row, offset)));
    }
  });
}

__global__ void count_pairs(NeighborTable table, int64_t* counts) {
  for_each_run(table, [&](int64_t slot, int /*row*/, int /*offset*/, unsigned lanes) {
    if (lane_id() == 0) {
      counts[slot] = __popc(lanes);
    }
  });
}

__global__ void list_pairs(NeighborTable table, const int64_t* __restrict__ ends, Pair* pairs,
                           int64_t* starts) {
  for_each_run(table, [&](int64_t slot, int row, int offset, unsigned lanes) {
    if ((lanes >> lane_id() & 1) != 0) {
      pairs[ends[slot] - __popc(lanes >> lane_id())] = {
          table.entries[int64_t{row} * table.volume + offset], row};
    }
    if (row == table.rows - 1) {
      starts[0] = 0;
      starts[offset + 1] = ends[slot];
    }
  });
}

}  // namespace

void launch_order_rows(Context& context, const NeighborTable& table, int32_t* order) {
  launch_cooperative<order_rows>(
      context, "order_rows", table.rows, table, RadixSorter(context, table.rows),
      std::get<0>(context.scratch<int>(kMaxTeamBlocks * kWarpSize)), order);
}

void launch_count_pairs(Context& context, const NeighborTable& table, int64_t* counts) {
  launch<count_pairs>(context, "count_pairs", table.rows, table, counts);
}

void launch_list_pairs(Context& context, const NeighborTable& table, const int64_t* ends,
                       Pair* pairs, int64_t* starts) {
  launch<list_pairs>(context, "list_pairs", table.rows, table, ends, pairs, starts);
}

}  // namespace voxops::cuda
