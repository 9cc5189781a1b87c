#pragma once

// Exchanges among the lanes of a warp. The whole warp calls each function.

#include <cstdint>
#include <cstring>

#include "support/launch.cuh"

namespace voxops::cuda {

/// The mask of the lanes before this one.
__device__ inline unsigned lanes_below() {
  return (1U << lane_id()) - 1;
}

/// Applies a shuffle of 32-bit words to any type whose size is a multiple of 4 bytes.
template <class T, class Shuffle>
__device__ T shuffled(const T& value, const Shuffle& shuffle) {
  uint32_t words[sizeof(T) / 4];
  memcpy(words, &value, sizeof(T));
#pragma unroll
  for (uint32_t& word : words) {
    word = shuffle(word);
  }
  T result;
  memcpy(&result, words, sizeof(T));
  return result;
}

/// The `value` of the lane `source`.
template <class T>
__device__ T from_lane(const T& value, int source) {
  return shuffled(value, [=](uint32_t word) { return __shfl_sync(kFullWarp, word, source); });
}

/// The `value` of the lane whose number differs from this one's in the bits of `flipped`.
template <class T>
__device__ T from_partner(const T& value, int flipped) {
  return shuffled(value, [=](uint32_t word) { return __shfl_xor_sync(kFullWarp, word, flipped); });
}

/// The `value` of the lane before this one. The first lane gets its own.
template <class T>
__device__ T from_lane_before(const T& value) {
  return shuffled(value, [](uint32_t word) { return __shfl_up_sync(kFullWarp, word, 1); });
}

/// Gives every lane the values of all lanes, joined by a commutative and associative `combine`.
/// With fewer `kLanes`, each run of so many lanes is joined by itself.
template <int kLanes = kWarpSize, class T, class Combine>
__device__ T combine_in_warp(T value, const Combine& combine) {
#pragma unroll
  for (int distance = 1; distance < kLanes; distance *= 2) {
    value = combine(value, from_partner(value, distance));
  }
  return value;
}

__device__ inline uint32_t least_in_warp(uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kFullWarp, value);
#else
  return combine_in_warp(value, [](uint32_t a, uint32_t b) { return min(a, b); });
#endif
}

__device__ inline int sum_in_warp(int value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_add_sync(kFullWarp, value);
#else
  return combine_in_warp(value, [](int a, int b) { return a + b; });
#endif
}

}  // namespace voxops::cuda
