#pragma once

#include <cstdint>

namespace voxops::cuda {

/// Calls use(offset, row, source[row * pitch]) for the `entries` of a table's row that are below
/// `rows`, in order. Most are gaps, so 32 are first reduced to a mask, and then only those present
/// are loaded.
template <class Values, class Use>
__device__ void for_each_neighbor(const int32_t* entries, int volume, unsigned rows,
                                  const Values* source, int64_t pitch, const Use& use) {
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
      const Values from_a = source[entries[a] * pitch];
      const Values from_b = source[entries[b] * pitch];
      use(a, entries[a], from_a);
      if (b != a) {
        use(b, entries[b], from_b);
      }
    }
  }
}

}  // namespace voxops::cuda
