#pragma once

// Most pairs of boxes are far apart. A block first finds the near ones by their bounds, and lists
// them, so that its warps are full when they run the long formula.

#include "boxes/boxes.h"
#include "support/launch.cuh"

namespace voxops::cuda {

/// Calls `body` with a value of the type of the boxes.
template <class Body>
void with_type_of(const BoxMatrix& boxes, const Body& body) {
  if (boxes.is_double) {
    body(double{});
  } else {
    body(float{});
  }
}

/// Bounds that move 16 bytes at a time.
template <class Real>
struct alignas(16) AlignedBounds {
  box_math::Bounds<Real> bounds;
};

inline constexpr int kPairsPerThread = 16;
inline constexpr int kPairsPerBlock = kPairsPerThread * kBlockThreads;

/// Calls is_near(pair) for each pair of [0, kPairsPerBlock), and then compare(pair) for the near
/// ones, in any order. Called once by a whole block of kBlockThreads. A barrier comes before all
/// the calls, and none after them.
template <class IsNear, class Compare>
__device__ void for_each_near_pair(const IsNear& is_near, const Compare& compare) {
  __shared__ uint16_t listed[kPairsPerBlock];
  __shared__ int count;
  const int thread = threadIdx.x;
  if (thread == 0) {
    count = 0;
  }
  __syncthreads();

  unsigned near_steps = 0;
#pragma unroll
  for (int step = 0; step < kPairsPerThread; ++step) {
    near_steps |= is_near(step * kBlockThreads + thread) ? 1U << step : 0U;
  }
  if (near_steps != 0) {
    for (int next = atomicAdd(&count, __popc(near_steps)); near_steps != 0; ++next) {
      listed[next] = (__ffs(near_steps) - 1) * kBlockThreads + thread;
      near_steps &= near_steps - 1;
    }
  }
  __syncthreads();

  for (int entry = thread; entry < count; entry += kBlockThreads) {
    compare(listed[entry]);
  }
}

}  // namespace voxops::cuda
