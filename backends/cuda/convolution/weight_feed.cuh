#pragma once

// Two ways to bring a packed tile of the weight into a stage. Every thread calls each method.

#include "convolution/barrier.cuh"

namespace voxops::cuda {

/// Each thread copies its chunks, and the pipeline waits for them with the gathered rows.
template <class Math>
class ChunkFeed {
 public:
  __device__ explicit ChunkFeed(uint64_t* /*barriers*/) {}

  __device__ void start(int /*stage*/, char* to, const char* from) const {
    constexpr int kBytes = Math::Right::kBytes;
    constexpr int kPassBytes = Math::kThreads * kChunkBytes;
#pragma unroll
    for (int done = 0; done < kBytes; done += kPassBytes) {
      if (const int place = done + threadIdx.x * kChunkBytes;
          done + kPassBytes <= kBytes || place < kBytes) {
        copy_chunk(to + place, from + place, true);
      }
    }
  }

  __device__ void wait(int /*stage*/) const {}
};

/// Hopper's copy engine moves the tile, which leaves the threads free to multiply.
template <class Math>
class BulkFeed {
 public:
  /// `barriers` is shared memory for one barrier per stage. A __syncthreads() must come before the
  /// first wait().
  __device__ explicit BulkFeed(uint64_t* barriers) : barriers_(barriers) {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < Math::kStages; ++stage) {
        Barrier(barriers_ + stage).set_up(1);
      }
      Barrier::publish();
    }
  }

  __device__ void start(int stage, char* to, const char* from) const {
    if (threadIdx.x == 0) {
      Barrier(barriers_ + stage).arrive_with_bulk_copy<Math::Right::kBytes>(to, from);
    }
  }

  __device__ void wait(int stage) {
    Barrier(barriers_ + stage).wait(phases_ >> stage & 1);
    phases_ ^= 1U << stage;
  }

 private:
  uint64_t* barriers_;
  unsigned phases_ = 0;  ///< a bit for each stage: the parity of its barrier's current phase
};

/// On some later GPUs a bulk copy is a call into the driver, which reserves gigabytes for it.
template <class Math>
using WeightFeed =
    std::conditional_t<Math::kFedInBulk && kIsHoppersOwn, BulkFeed<Math>, ChunkFeed<Math>>;

}  // namespace voxops::cuda
