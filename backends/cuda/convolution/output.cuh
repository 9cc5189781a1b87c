#pragma once

#include "convolution/arguments.h"
#include "support/dtypes.cuh"

namespace voxops::cuda {

/// Gives the inactive pixels of a masked convolution their zeros, and does nothing for a sparse
/// one. It may zero the active pixels too, so a kernel that overlaps it must wait before it writes
/// them.
void launch_zero_unlisted(Context& context, const GatherProduct& product);

/// Whether each group of `channels` outputs can be moved 16 bytes at a time.
template <class T>
bool moves_in_packs(const Output& output, int channels) {
  return output.plane == 1 && is_aligned<T>(channels, {output.data, output.residual}) &&
         is_aligned<T>(output.gap, {});
}

/// Adds the residual to sums that have had their bias and their norm, applies the ReLU, and stores
/// the first `count` from element `start` on, which lies in `row`. `in_packs` implies that all are
/// stored.
template <class T, int kLanes>
__device__ void store_outputs(const Output& output, int row, int64_t start,
                              const Pack<Real<T>, kLanes>& sums, int count, bool in_packs) {
  using Values = Pack<T, kLanes>;
  T* data = static_cast<T*>(output.data) + start;
  const T* residual = static_cast<const T*>(output.residual);
  const int64_t in_residual = start - int64_t{row} * output.gap;
  const auto finished = [&](Real<T> sum) { return T(output.relu && sum < 0 ? 0 : sum); };
  if (in_packs) {
    Values values{};
    if (residual != nullptr) {
      values = *reinterpret_cast<const Values*>(residual + in_residual);
    }
#pragma unroll
    for (int lane = 0; lane < kLanes; ++lane) {
      values.lane[lane] = finished(sums.lane[lane] + Real<T>(values.lane[lane]));
    }
    *reinterpret_cast<Values*>(data) = values;
    return;
  }
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) {
      const Real<T> extra = residual != nullptr ? Real<T>(residual[in_residual + lane]) : 0;
      data[int64_t{lane} * output.plane] = finished(sums.lane[lane] + extra);
    }
  }
}

}  // namespace voxops::cuda
