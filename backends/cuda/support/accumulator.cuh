#pragma once

#include "support/dtypes.cuh"
#include "voxops/ops/scatter/reduction_tree.h"

namespace voxops::cuda {

/// A running sum of one thread's channels, or with kMax a running maximum.
template <class Real, bool kMax, int kLanes>
struct Accumulator {
  static constexpr int kWidth = kLanes;
  static constexpr bool kHasWinners = kMax;

  Pack<Real, kLanes> values;
  Pack<int32_t, kLanes> winners;  ///< the `source` of each maximum, or -1 before the first value

  __device__ Accumulator() {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      values.lane[lane] = 0;
      winners.lane[lane] = -1;
    }
  }

  __device__ void add(int lane, Real value, int32_t source) {
    if constexpr (!kMax) {
      values.lane[lane] += value;
    } else if (winners.lane[lane] < 0 || beats(value, values.lane[lane])) {
      values.lane[lane] = value;
      winners.lane[lane] = source;
    }
  }

  template <class T>
  __device__ void add_scaled(Real factor, const Pack<T, kLanes>& terms)
    requires(!kMax)
  {
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      values.lane[lane] += factor * static_cast<Real>(terms.lane[lane]);
    }
  }

  /// The maximum, or the sum divided by `divisor`. A divisor of 0 counts as 1.
  template <class T>
  __device__ Pack<T, kLanes> result(int divisor) const {
    Pack<T, kLanes> result;
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      result.lane[lane] = kMax || divisor <= 1 ? values.lane[lane] : values.lane[lane] / divisor;
    }
    return result;
  }
};

}  // namespace voxops::cuda
