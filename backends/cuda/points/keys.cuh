#pragma once

// A *key* is an unsigned integer that ranks a point: its distance lies in the upper half, and its
// row in the lower. The smallest key is the best, so that a tie goes to the lowest row. This works
// because the bits of floats that are not negative ascend with their values.

#include <bit>
#include <cstdint>
#include <type_traits>

#include "support/warp.cuh"

namespace voxops::cuda {

template <class Real>
using DistanceKey = std::conditional_t<sizeof(Real) == 4, uint64_t, __uint128_t>;

template <class Real>
using DistanceBits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

template <class Real>
inline constexpr int kHalfKeyBits = 8 * sizeof(Real);

/// Stands for no point, and loses against every other key. Its row is -1.
template <class Key>
inline constexpr Key kNoKey = ~Key{0};

template <class Key>
__device__ int row_in(Key key) {
  return static_cast<int>(key);
}

/// The key of a search, in which the nearest point is the best.
template <class Real>
__device__ DistanceKey<Real> near_key(Real distance, int row) {
  const DistanceKey<Real> bits = std::bit_cast<DistanceBits<Real>>(distance);
  return bits << kHalfKeyBits<Real> | static_cast<uint32_t>(row);
}

template <class Real>
__device__ Real distance_in_near_key(DistanceKey<Real> key) {
  return std::bit_cast<Real>(static_cast<DistanceBits<Real>>(key >> kHalfKeyBits<Real>));
}

/// The key of sampling, in which the farthest point is the best. Its highest bit is always set. The
/// distance 0 and the row -1 give kNoKey.
template <class Real>
__device__ DistanceKey<Real> far_key(Real distance, int row) {
  return ~near_key(distance, ~row);
}

/// The distance of kNoKey is 0.
template <class Real>
__device__ Real distance_in_far_key(DistanceKey<Real> key) {
  return distance_in_near_key<Real>(~key);
}

template <class Key>
__device__ Key better_key(Key a, Key b) {
  return a < b ? a : b;
}

/// The best key of all lanes, found from its highest word down. Called by the whole warp.
template <class Key>
__device__ Key best_in_warp(Key key) {
  Key best = 0;
  bool is_leading = true;
#pragma unroll
  for (int shift = 8 * sizeof(Key) - 32; shift >= 0; shift -= 32) {
    const uint32_t word = is_leading ? static_cast<uint32_t>(key >> shift) : UINT32_MAX;
    const uint32_t least = least_in_warp(word);
    is_leading &= word == least;
    best |= static_cast<Key>(least) << shift;
  }
  return best;
}

}  // namespace voxops::cuda
