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

/// A pack as it lies in memory. Half precision stays in pairs, since the compiler would spend a
/// register, and may spend a store, on each single value.
template <class T, int kLanes>
using PackWords = std::conditional_t<sizeof(T) == 2, Pack<uint32_t, kLanes / 2>, Pack<T, kLanes>>;

/// The residual's pack for the outputs from element `start` on, which lies in `row`, or zeros. A
/// store may alias a later load, so a thread with several packs should load them all first.
template <class T, int kLanes>
__device__ PackWords<T, kLanes> load_residual(const Output& output, int row, int64_t start) {
  if (output.residual == nullptr) {
    return {};
  }
  const T* values = static_cast<const T*>(output.residual) + start - int64_t{row} * output.gap;
  return *reinterpret_cast<const PackWords<T, kLanes>*>(values);
}

template <class Value>
__device__ Value activated(const Output& output, Value sum) {
  return output.relu && sum < 0 ? 0 : sum;
}

/// Adds the residual to sums that have had their bias and their norm, applies the ReLU, and stores
/// them from element `start` on. The output must move in packs.
template <class T, int kLanes>
__device__ void store_pack(const Output& output, int64_t start, const Pack<Real<T>, kLanes>& sums,
                           PackWords<T, kLanes> words) {
  constexpr int kPerWord = sizeof(T) == 2 ? 2 : 1;
#pragma unroll
  for (int lane = 0; lane < kLanes; lane += kPerWord) {
    auto& word = words.lane[lane / kPerWord];
    if constexpr (kPerWord == 2) {
      const float2 residual = unpack_pair<T>(word);
      word = pack_pair<T>(activated(output, sums.lane[lane] + residual.x),
                          activated(output, sums.lane[lane + 1] + residual.y));
    } else {
      word = activated(output, sums.lane[lane] + word);
    }
  }
  // After a plain assignment, the compiler at times forgets the alignment and stores each word.
  using Vector = std::conditional_t<sizeof(words) == 16, uint4,
                                    std::conditional_t<sizeof(words) == 8, uint2, uint32_t>>;
  __stwb(reinterpret_cast<Vector*>(static_cast<T*>(output.data) + start),
         reinterpret_cast<const Vector&>(words));
}

/// store_pack() for any output, with the loading of the residual. It stores the first `count` sums,
/// and `in_packs` implies that those are all.
template <class T, int kLanes>
__device__ void store_outputs(const Output& output, int row, int64_t start,
                              const Pack<Real<T>, kLanes>& sums, int count, bool in_packs) {
  if (in_packs) {
    return store_pack<T>(output, start, sums, load_residual<T, kLanes>(output, row, start));
  }
  T* data = static_cast<T*>(output.data) + start;
  const T* residual = static_cast<const T*>(output.residual);
  const int64_t in_residual = start - int64_t{row} * output.gap;
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) {
      const Real<T> extra = residual != nullptr ? Real<T>(residual[in_residual + lane]) : 0;
      data[int64_t{lane} * output.plane] = T(activated(output, sums.lane[lane] + extra));
    }
  }
}

}  // namespace voxops::cuda
