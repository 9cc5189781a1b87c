#pragma once

#include <cstdint>

namespace voxops::cuda {

/// Calls use(offset, row, load(row)) for each neighbour among the `volume` entries of a table's
/// row, in the order of the offsets. An entry outside [0, rows) is a gap. Most entries are gaps, so
/// 32 at a time are first reduced to a mask, and the loop that loads runs only over its set bits.
template <class Load, class Use>
__device__ void for_each_neighbor(const int32_t* entries, int volume, unsigned rows,
                                  const Load& load, const Use& use) {
  for (int first = 0; first < volume; first += 32) {
    unsigned present = 0;
#pragma unroll 9
    for (int i = 0; i < min(32, volume - first); ++i) {
      present |= unsigned{static_cast<unsigned>(entries[first + i]) < rows} << i;
    }
    // Each turn takes two neighbours, so that two loads are in flight. A last odd one is loaded
    // twice.
    while (present != 0) {
      const int a = first + __ffs(present) - 1;
      present &= present - 1;
      const int b = present != 0 ? first + __ffs(present) - 1 : a;
      present &= present - 1;
      const auto from_a = load(entries[a]);
      const auto from_b = load(entries[b]);
      use(a, entries[a], from_a);
      if (b != a) {
        use(b, entries[b], from_b);
      }
    }
  }
}

}  // namespace voxops::cuda
