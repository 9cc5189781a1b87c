#pragma once

#include <cstdint>

namespace voxops::cuda {

/// Calls use(offset, row, load(row)) for the `entries` of a table's row that are below
/// `rows`, in order. Most are gaps, so 32 are first reduced to a mask, and then only those present
/// are loaded.
template <class Load, class Use>
__device__ void for_each_neighbor(const int32_t* entries, int volume, unsigned rows,
                                  const Load& load, const Use& use) {
  for (int first = 0; first < volume; first += 32) {
    unsigned present = 0;
#pragma unroll 9
    for (int i = 0; i < min(32, volume - first); ++i) {
      present |= unsigned{static_cast<unsigned>(entries[first + i]) < rows} << i;
    }
    while (present != 0) {  // Two loads are in flight.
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
