#pragma once

#include <cstdint>

#include "support/launch.cuh"

namespace voxops::cuda {

/// One row of a neighbour table, as the threads that work on it read it. Most entries are gaps, so
/// 32 at a time are first reduced to a mask, and the loops run only over its set bits. The lanes of
/// a warp make that mask together: each must start a loop when the others do, or leave the kernel.
struct TableRow {
  const int32_t* entries;
  int volume;
  unsigned sources;  ///< the rows that entries refer to; an entry outside them is a gap
  /// How many threads have this row. They are consecutive, from a multiple of this number on.
  int64_t threads;

  /// Calls visit(offset, source) for each neighbour, in the order of the offsets.
  template <class Visit>
  __device__ void for_each_neighbor(const Visit& visit) const {
    for (int first = 0; first < volume; first += kWarpSize) {
      for (unsigned present = present_from(first); present != 0; present &= present - 1) {
        const int offset = first + __ffs(present) - 1;
        visit(offset, entries[offset]);
      }
    }
  }

  /// Calls use(offset, load(source)) in the same order, with several loads in flight. That pays
  /// where use() waits for no memory itself.
  template <int kInFlight, class Load, class Use>
  __device__ void for_each_loaded(const Load& load, const Use& use) const {
    for (int first = 0; first < volume; first += kWarpSize) {
      for (unsigned present = present_from(first); present != 0;) {
        int offsets[kInFlight];
        decltype(load(0)) loaded[kInFlight];
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          offsets[i] = present != 0 ? first + __ffs(present) - 1 : -1;
          present &= present - 1;
          if (offsets[i] >= 0) {
            loaded[i] = load(entries[offsets[i]]);
          }
        }
#pragma unroll
        for (int i = 0; i < kInFlight; ++i) {
          if (offsets[i] >= 0) {
            use(offsets[i], loaded[i]);
          }
        }
      }
    }
  }

 private:
  /// A bit for each of the 32 entries from `first` on that is no gap.
  __device__ unsigned present_from(int first) const {
    const int count = min(volume - first, kWarpSize);
    const auto bit_of = [&](int i) {
      return unsigned{static_cast<unsigned>(entries[first + i]) < sources} << i;
    };
    unsigned present = 0;

    // A crew of neighbouring lanes can share the work. Its size is the largest power of two that
    // divides both the warp and `threads`, so all of its lanes have this row.
    constexpr int kSmallestCrew = 4;
    const int crew = 1 << (__ffs(static_cast<int>(threads | kWarpSize)) - 1);
    if (crew < kSmallestCrew) {
#pragma unroll 9
      for (int i = 0; i < count; ++i) {
        present |= bit_of(i);
      }
      return present;
    }
    constexpr int kLoadsInFlight = 4;
#pragma unroll 1
    for (int start = lane_id() & (crew - 1); start < count; start += kLoadsInFlight * crew) {
#pragma unroll
      for (int i = 0; i < kLoadsInFlight; ++i) {
        present |= bit_of(min(start + i * crew, count - 1));
      }
    }
    for (int distance = 1; distance < crew; distance *= 2) {
      present |= __shfl_xor_sync(kFullWarp, present, distance);
    }
    return present;
  }
};

}  // namespace voxops::cuda
