#pragma once

// Selects the best few hundred of any number of keys, in one block of a cooperative kernel.

#include <cub/block/block_scan.cuh>

#include "points/keys.cuh"
#include "support/team.cuh"

namespace voxops::cuda {

/// Some items, in any order, whose keys are better than `bound`. No other item's key is.
template <class Key, int kLength>
struct Shortlist {
  Key bound;
  int count;
  int items[kLength];
};

/// Calls visit(item, key_of(item)) for the items of [0, count), shared among the block's threads.
/// Several loads are in flight at a time, and the gaps of the last ones get kNoKey.
template <class KeyOf, class Visit>
__device__ void for_each_keyed_item(int count, const KeyOf& key_of, const Visit& visit) {
  using Key = decltype(key_of(0));
  constexpr int kBatch = 8;
  for (int first = static_cast<int>(threadIdx.x); first < count; first += kBatch * kTeamThreads) {
    Key keys[kBatch];
#pragma unroll
    for (int step = 0; step < kBatch; ++step) {
      const int item = first + step * kTeamThreads;
      keys[step] = item < count ? key_of(item) : kNoKey<Key>;
    }
#pragma unroll
    for (int step = 0; step < kBatch; ++step) {
      visit(first + step * kTeamThreads, keys[step]);
    }
  }
}

/// A bound of at most `limit` that at most `length` of the keys beat. If the keys differ,
/// at least three quarters as many beat it, or else all that beat `limit`.
///
/// It is a radix selection: each step counts the keys by their next digit, and moves the bound up
/// to the digit at which the list would overflow. Two steps are usually enough.
template <class Key, class KeyOf>
__device__ Key shortlist_bound(int count, const KeyOf& key_of, Key limit, int length) {
  constexpr int kDigitBits = 9;
  static_assert(1 << kDigitBits == kTeamThreads, "a thread keeps the books of one digit");
  using Scan = cub::BlockScan<int, kTeamThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage scan_storage;
  __shared__ int with_digit[kTeamThreads];
  __shared__ int overflowing_digit;
  __shared__ int before_overflow;
  const int my_digit = static_cast<int>(threadIdx.x);

  int shift = 8 * sizeof(Key) - 1;
  Key bound = Key{1} << shift;  // Every far_key() has its highest bit set.
  int room = length;
  while (room > length / 4 && shift > 0) {
    shift = max(shift - kDigitBits, 0);
    with_digit[my_digit] = 0;
    __syncthreads();
    for_each_keyed_item(count, key_of, [&](int /*item*/, Key key) {
      if (const Key digit = (key - bound) >> shift;
          key >= bound && key < limit && digit < kTeamThreads) {
        atomicAdd(&with_digit[static_cast<int>(digit)], 1);
      }
    });
    __syncthreads();
    const int mine = with_digit[my_digit];
    int before = 0;
    Scan(scan_storage).ExclusiveSum(mine, before);
    const bool overflows = before <= room && before + mine > room;
    if (overflows) {
      overflowing_digit = my_digit;
      before_overflow = before;
    }
    if (__syncthreads_or(overflows) == 0) {
      return limit;
    }
    bound += static_cast<Key>(overflowing_digit) << shift;
    room -= before_overflow;
  }
  return bound;
}

/// Fills `list`, which lies in shared memory, with the best items of [0, count) whose far_key()
/// beats `limit`. Called by the whole block, and ends with a barrier.
template <class Key, int kLength, class KeyOf>
__device__ void make_shortlist(int count, const KeyOf& key_of, Key limit,
                               Shortlist<Key, kLength>& list) {
  const Key bound = count <= kLength ? limit : shortlist_bound(count, key_of, limit, kLength);
  if (threadIdx.x == 0) {
    list.bound = bound;
    list.count = 0;
  }
  __syncthreads();
  for_each_keyed_item(count, key_of, [&](int item, Key key) {
    if (key < bound) {
      list.items[atomicAdd(&list.count, 1)] = item;
    }
  });
  __syncthreads();
}

}  // namespace voxops::cuda
