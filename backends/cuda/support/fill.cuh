#pragma once

#include <cstdint>

namespace voxops::cuda {

/// Gives `value` to every byte of `count` elements, 16 bytes at a time where they are aligned.
/// Called by a whole block. It saves the launch of a memset, and leaves the bytes in the cache.
template <class T>
__device__ void fill_in_block(T* elements, int64_t count, uint8_t value) {
  auto* bytes = reinterpret_cast<uint8_t*>(elements);
  const int64_t size = count * int64_t{sizeof(T)};
  const int64_t head = min(static_cast<int64_t>(-reinterpret_cast<uintptr_t>(bytes) % 16), size);
  const int64_t packs = (size - head) / 16;
  const uint32_t word = value * 0x01010101U;
  for (int64_t pack = threadIdx.x; pack < packs; pack += blockDim.x) {
    reinterpret_cast<uint4*>(bytes + head)[pack] = {word, word, word, word};
  }
  if (threadIdx.x < head) {
    bytes[threadIdx.x] = value;
  }
  if (const int64_t tail = head + packs * 16 + threadIdx.x; tail < size) {
    bytes[tail] = value;
  }
}

}  // namespace voxops::cuda
