#pragma once

#include <cub/block/block_scan.cuh>
#include <cub/warp/warp_scan.cuh>

#include "support/team.cuh"

namespace voxops::cuda {

struct alignas(8) KeyedRow {
  uint32_t key;
  int row;
};

/// A stable radix sort inside a cooperative kernel. Unlike CUB's device-wide sort it can take the
/// width of its keys from the device, which spares a wait, and it needs no launch of its own.
class RadixSorter {
 public:
  /// The most bits that one pass sorts by.
  static constexpr int kMaxDigitBits = 9;

  RadixSorter(Context& context, int count) : count_(count) {
    std::tie(items_, spare_, block_counts_, totals_) =
        context.scratch<KeyedRow, KeyedRow, int, int>(count, count, kMaxDigits * team_blocks(count),
                                                      kMaxDigits);
  }

  /// The `count` items, which the kernel fills before it sorts. The passes alternate between two
  /// arrays, so ask for the pointer again after sort().
  __device__ KeyedRow* items() const { return items_; }

  /// Sorts by the lowest `bits` bits of the keys, rounded up to whole digits, and ends with a grid
  /// barrier if bits > 0. Called by the whole grid. No barrier is needed before it if each warp
  /// wrote only its own WarpShare(count) of the items.
  __device__ void sort(int bits) { sort_in_parts(bits, gridDim.x); }

  /// sort() of each *part* by itself, which is the shares of so many neighbouring blocks.
  __device__ void sort_in_parts(int bits, int blocks_per_part) {
    const int passes = (bits + kMaxDigitBits - 1) / kMaxDigitBits;
    for (int pass = 0; pass < passes; ++pass) {
      const int digit_bits = (bits + passes - 1) / passes;
      sort_by_digit(pass * digit_bits, digit_bits, blocks_per_part);
      KeyedRow* sorted = spare_;
      spare_ = items_;
      items_ = sorted;
    }
  }

 private:
  static constexpr int kMaxDigits = 1 << kMaxDigitBits;
  static_assert(kMaxDigits == kTeamThreads, "a thread keeps the books of one digit");

  /// Each warp counts the digits of its share, learns where its items of each digit go, and then
  /// places them in order.
  __device__ void sort_by_digit(int shift, int digit_bits, int blocks_per_part) const {
    using Scan = cub::BlockScan<int, kTeamThreads, cub::BLOCK_SCAN_WARP_SCANS>;
    __shared__ typename Scan::TempStorage scan_storage;
    __shared__ int cursors[kTeamWarps][kMaxDigits];
    __shared__ int block_starts[kMaxDigits];

    const int digits = 1 << digit_bits;
    const int my_digit = threadIdx.x;
    const auto digit_of = [=](KeyedRow item) { return (item.key >> shift) & (digits - 1); };
    const auto load = [&](int position) { return items_[position]; };
    const WarpShare share(count_);
    int* my_cursors = cursors[warp_id()];

    for (int digit = lane_id(); digit < digits; digit += kWarpSize) {
      my_cursors[digit] = 0;
    }
    __syncwarp();
    share.for_each_converged(load, [&](int /*position*/, bool exists, KeyedRow item) {
      if (exists) {
        atomicAdd(my_cursors + digit_of(item), 1);
      }
    });
    __syncthreads();
    if (my_digit < digits) {
      int in_block = 0;
#pragma unroll
      for (int warp = 0; warp < kTeamWarps; ++warp) {
        const int in_warp = cursors[warp][my_digit];
        cursors[warp][my_digit] = in_block;
        in_block += in_warp;
      }
      block_counts_[my_digit * gridDim.x + blockIdx.x] = in_block;
    }
    grid_barrier();

    for (int digit = warp_id() * gridDim.x + blockIdx.x; digit < digits;
         digit += kTeamWarps * gridDim.x) {
      scan_across_blocks(digit);
    }
    grid_barrier();

    const auto before_block = [&](int block) {
      if (my_digit >= digits) {
        return 0;
      }
      return block < gridDim.x ? block_counts_[my_digit * gridDim.x + block] : totals_[my_digit];
    };
    const int first_block = blockIdx.x - blockIdx.x % blocks_per_part;
    const int before_part = before_block(first_block);
    const int in_earlier_blocks = before_block(blockIdx.x) - before_part;
    int of_lower_digits = 0;
    Scan(scan_storage)
        .ExclusiveSum(before_block(first_block + blocks_per_part) - before_part, of_lower_digits);
    const int part_start = first_block * kTeamWarps * WarpShare::length_for(count_);
    block_starts[my_digit] = part_start + of_lower_digits + in_earlier_blocks;
    __syncthreads();
    share.for_each_converged(load, [&](int /*position*/, bool exists, KeyedRow item) {
      const int digit = digit_of(item);
      const unsigned peers = lanes_with_same(digit) & __ballot_sync(kFullWarp, exists);
      const int cursor = my_cursors[digit];
      const int peers_before = __popc(peers & lanes_below());
      __syncwarp();
      if (exists) {
        spare_[block_starts[digit] + cursor + peers_before] = item;
        if (peers_before == 0) {
          my_cursors[digit] = cursor + __popc(peers);
        }
      }
      __syncwarp();
    });
    grid_barrier();
  }

  /// The mask of the lanes whose `digit` equals this one's. Called by the whole warp.
  __device__ static unsigned lanes_with_same(int digit) {
    unsigned peers = kFullWarp;
#pragma unroll
    for (int bit = 0; bit < kMaxDigitBits; ++bit) {
      const bool set = (digit >> bit & 1) != 0;
      const unsigned lanes_set = __ballot_sync(kFullWarp, set);
      peers &= set ? lanes_set : ~lanes_set;
    }
    return peers;
  }

  /// One warp turns the blocks' counts of `digit` into their exclusive sums.
  __device__ void scan_across_blocks(int digit) const {
    using Scan = cub::WarpScan<int>;
    __shared__ typename Scan::TempStorage storage[kTeamWarps];
    constexpr int kPerLane = kMaxTeamBlocks / kWarpSize;
    int* counts = block_counts_ + digit * gridDim.x;
    int mine[kPerLane];
    int sum = 0;
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      const unsigned block = lane_id() * kPerLane + i;
      mine[i] = block < gridDim.x ? counts[block] : 0;
      sum += mine[i];
    }
    int before = 0;
    Scan(storage[warp_id()]).ExclusiveSum(sum, before);
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) {
      if (const unsigned block = lane_id() * kPerLane + i; block < gridDim.x) {
        counts[block] = before;
      }
      before += mine[i];
    }
    if (lane_id() == kWarpSize - 1) {
      totals_[digit] = before;
    }
  }

  int count_;
  KeyedRow* items_;
  KeyedRow* spare_;
  int* block_counts_;  ///< [digit][block]
  int* totals_;        ///< [digit]
};

}  // namespace voxops::cuda
