#include "convolution/table_runs.cuh"
#include "support/radix_sort.cuh"

namespace voxops::cuda {
namespace {

// A row's *mask* has a bit for each offset at which it has a neighbour. Above 32 offsets,
// neighbouring ones share a bit, and so their planes are joined.

/// Stores the planes of the warp's share, each run's in the place of its rows. Lane i returns how
/// many rows of the share have bit i.
__device__ int find_planes(const NeighborTable& table, uint32_t* planes) {
  const int per_bit = ceil_div(table.volume, kWarpSize);
  const int end_offset = min((lane_id() + 1) * per_bit, table.volume);
  const WarpShare share(table.rows);
  int count = 0;
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    uint32_t plane = 0;
    for (int offset = lane_id() * per_bit; offset < end_offset; ++offset) {
      plane |= plane_of(table, first, offset);
    }
    planes[first + lane_id()] = plane;
    count += __popc(plane);
  }
  return count;
}

/// Bit j of lane i's result is bit i of lane j's word. Each step swaps two quarters of every
/// square.
__device__ uint32_t transposed(uint32_t word) {
  uint32_t low_halves = 0x0000FFFF;
#pragma unroll
  for (int side = kWarpSize / 2; side > 0; side /= 2, low_halves ^= low_halves << side) {
    const uint32_t theirs = __shfl_xor_sync(kFullWarp, word, side);
    word = (lane_id() & side) == 0 ? (word & low_halves) | (theirs & low_halves) << side
                                   : (word & ~low_halves) | (theirs & ~low_halves) >> side;
  }
  return word;
}

/// The place of `code` in the Gray sequence, in which neighbouring codes differ in one bit.
__device__ unsigned gray_rank(unsigned code) {
#pragma unroll
  for (int shift = 1; shift < 32; shift *= 2) {
    code ^= code >> shift;
  }
  return code;
}

/// A large table is sorted in parts. Its tiles then have a few more gaps, but those that run
/// together read the features of one part, and find more of them in the L2 cache.
constexpr int kMostRowsPerPart = 400'000;

/// Sorts by the masks' rank in Gray order, with the rarest offset as the top bit. On real scans a
/// tile then holds less than half the gaps that it has in the order of the coordinates.
VOXOPS_COOPERATIVE void order_rows(NeighborTable table, RadixSorter sorter, uint32_t* planes,
                                   int* block_counts, int32_t* order) {
  __shared__ int counts[kWarpSize];
  __shared__ int totals[kWarpSize];
  if (warp_id() == 0) {
    counts[lane_id()] = 0;
    totals[lane_id()] = 0;
  }
  __syncthreads();
  atomicAdd(counts + lane_id(), find_planes(table, planes));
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

  // Lane i finds the place of bit i in the key: above every bit that more rows have. A bit that all
  // rows or none have needs no place, and goes above those that are sorted by.
  const int total = totals[lane_id()];
  const bool varies = total > 0 && total < table.rows;
  const int bits = __popc(__ballot_sync(kFullWarp, varies));
  const int weight = varies ? total : 0;
  int place = 0;
#pragma unroll
  for (int bit = 0; bit < kWarpSize; ++bit) {
    place += __shfl_sync(kFullWarp, weight, bit) + int{bit < lane_id()} > weight;
  }
  // The transpose inverts that: lane i learns which bit of the masks goes to place i of the key.
  const int my_bit = __ffs(transposed(1U << place)) - 1;

  KeyedRow* items = sorter.items();
  const WarpShare share(table.rows);
#pragma unroll 4
  for (int first = share.begin; first < share.end; first += kWarpSize) {
    const uint32_t plane = __shfl_sync(kFullWarp, planes[first + lane_id()], my_bit);
    const uint32_t mask = transposed(lane_id() < bits ? plane : 0);
    // The complement reverses the order, so that rows with the rare offsets come first. They have
    // the most neighbours, and the longest tiles should start first.
    if (const int row = first + lane_id(); row < share.end) {
      items[row] = {.key = ~gray_rank(mask), .row = row};
    }
  }
  const int parts = ceil_div(table.rows, kMostRowsPerPart);
  sorter.sort_in_parts(bits, ceil_div(static_cast<int>(gridDim.x), parts));
  share.for_each([&](int at) { order[at] = sorter.items()[at].row; });
}

}  // namespace

void launch_order_rows(Context& context, const NeighborTable& table, int32_t* order) {
  const auto [planes, block_counts] = context.scratch<uint32_t, int>(
      ceil_div(table.rows, kWarpSize) * kWarpSize, kMaxTeamBlocks * kWarpSize);
  launch_cooperative<order_rows>(context, "order_rows", table.rows, table,
                                 RadixSorter(context, table.rows), planes, block_counts, order);
}

}  // namespace voxops::cuda
