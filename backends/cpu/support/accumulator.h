#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::cpu {

/// A running sum or maximum of a few channels, small enough for registers.
template <class Real, bool kMax, int kLanes>
struct Accumulator {
  Real values[kLanes];
  int32_t winners[kMax ? kLanes : 1];

  void reset() {
#pragma GCC unroll 32  // Or this becomes a memset, and the values stay out of registers.
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] = 0;
      winners[kMax ? lane : 0] = -1;
    }
  }

  /// Writes a sum over `divisor`, or a maximum times `sign`.
  template <class T>
  void store(T* __restrict output, int64_t divisor, Real sign = 1) const {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      output[lane] =
          static_cast<T>(kMax ? sign * values[lane] : values[lane] / static_cast<Real>(divisor));
    }
  }

  template <class T>
  void add_scaled(Real factor, const T* __restrict next)
    requires(!kMax)
  {
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      values[lane] += factor * static_cast<Real>(next[lane]);
    }
  }

  /// With a `sign` of -1, a maximum becomes the negative of a minimum.
  template <class T, class WinnerOf>
  void add(const T* __restrict next, WinnerOf winner_of, Real sign = 1) {
    if constexpr (kMax) {
      asm volatile("");  // Or GCC fuses two calls into one loop, which it then cannot vectorise.
    }
#pragma omp simd
    for (int lane = 0; lane < kLanes; ++lane) {
      const Real value = (kMax ? sign : 1) * static_cast<Real>(next[lane]);
      if constexpr (kMax) {
        const int32_t candidate = winner_of(lane);  // A load under the condition would be a branch.
        const bool wins = (winners[lane] < 0) | beats(value, values[lane]);
        values[lane] = wins ? value : values[lane];
        winners[lane] = wins ? candidate : winners[lane];
      } else {
        values[lane] += value;
      }
    }
  }
};

/// Calls body(lanes, first channel) to cover all channels, with `lanes` a compile-time constant.
template <int kWidest = 32, class Body>
void for_each_lane_group(int64_t channels, const Body& body) {
  int64_t channel = 0;
  if constexpr (kWidest > 4) {
    for (; channel + kWidest <= channels; channel += kWidest) {
      body(std::integral_constant<int, kWidest>{}, channel);
    }
  }
  for (; channel + 4 <= channels; channel += 4) {
    body(std::integral_constant<int, 4>{}, channel);
  }
  for (; channel < channels; ++channel) {
    body(std::integral_constant<int, 1>{}, channel);
  }
}

}  // namespace voxops::cpu
