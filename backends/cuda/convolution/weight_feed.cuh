#pragma once

// Two ways to bring a packed tile of the weight into a stage. Every thread calls each method.

#include "convolution/tile.cuh"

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
  __device__ explicit BulkFeed(uint64_t* barriers) : barriers_(shared_address(barriers)) {
    if (threadIdx.x == 0) {
      for (int stage = 0; stage < Math::kStages; ++stage) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(stage)) : "memory");
      }
      asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
  }

  __device__ void start(int stage, char* to, const char* from) const {
    if (threadIdx.x == 0) {
      asm volatile(
          "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;\n"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, "
          "[%0];" ::"r"(barrier(stage)),
          "r"(shared_address(to)), "l"(from), "n"(Math::Right::kBytes)
          : "memory");
    }
  }

  __device__ void wait(int stage) {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(barrier(stage)),
        "r"(phases_ >> stage & 1)
        : "memory");
    phases_ ^= 1U << stage;
  }

 private:
  __device__ uint32_t barrier(int stage) const { return barriers_ + stage * sizeof(uint64_t); }

  uint32_t barriers_;
  unsigned phases_ = 0;  ///< a bit for each stage: the parity of its barrier's current phase
};

template <class Math>
using WeightFeed =
    std::conditional_t<Math::kFedInBulk && kArchitecture >= 900, BulkFeed<Math>, ChunkFeed<Math>>;

}  // namespace voxops::cuda
