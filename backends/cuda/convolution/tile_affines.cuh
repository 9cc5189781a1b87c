#pragma once

#include "convolution/fixed_norm.cuh"

namespace voxops::cuda {

/// The bias and the norm of each column of a tile, as a factor and a shift in shared memory.
template <class T, int kColumns>
struct alignas(16) TileAffines {
  Real<T> factors[kColumns];
  Real<T> shifts[kColumns];

  /// The block's first `threads` threads call it. The tile's columns are the output's channels from
  /// `first_channel` on, of which `count` exist.
  __device__ void load(const Output& output, int first_channel, int count, int threads) {
#pragma unroll 1
    for (int i = threadIdx.x; i < kColumns; i += threads) {
      const auto affine = affine_of_channel<T>(output, first_channel + min(i, count - 1));
      factors[i] = affine.factor;
      shifts[i] = affine.shift;
    }
  }

  template <int kLanes>
  __device__ Pack<Real<T>, kLanes> applied_to(Pack<Real<T>, kLanes> sums, int first_column) const {
    using Sums = decltype(sums);
    const Sums my_factors = *reinterpret_cast<const Sums*>(factors + first_column);
    const Sums my_shifts = *reinterpret_cast<const Sums*>(shifts + first_column);
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      sums.lane[lane] = sums.lane[lane] * my_factors.lane[lane] + my_shifts.lane[lane];
    }
    return sums;
  }
};

}  // namespace voxops::cuda
