#pragma once

// Hopper's barriers in shared memory, and the copies that report to them.

#include "convolution/tile.cuh"

namespace voxops::cuda {

/// A barrier goes through phases. One ends when the set number of arrivals has been counted and all
/// bulk copies that were announced in it have landed. This class only refers to the barrier's word.
class Barrier {
 public:
  __device__ explicit Barrier(uint64_t* word) : address_(shared_address(word)) {}

  /// One thread sets the barriers up and then calls publish(). A __syncthreads() must follow.
  __device__ void set_up(int arrivals) const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address_), "r"(arrivals)
                 : "memory");
  }

  __device__ static void publish() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  __device__ void arrive() const {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address_) : "memory");
  }

  /// Arrives once all that this thread has started with copy_chunk() has landed.
  __device__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(address_) : "memory");
  }

  /// Arrives, and has the copy engine bring `kBytes` into shared memory within this phase.
  template <int kBytes>
  __device__ void arrive_with_bulk_copy(char* to, const char* from) const {
    asm volatile(
        "mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %3;\n"
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%1], [%2], %3, [%0];" ::
            "r"(address_),
        "r"(shared_address(to)), "l"(from), "n"(kBytes)
        : "memory");
  }

  /// Waits while the number of the current phase, which starts at 0, has this parity.
  __device__ void wait(unsigned parity) const {
    asm volatile(
        "{ .reg .pred done;\n"
        "again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
        "@!done bra again; }" ::"r"(address_),
        "r"(parity)
        : "memory");
  }

 private:
  uint32_t address_;
};

/// Is true in one lane of a converged warp. Unlike a test of the lane's number, it tells the
/// compiler so, which otherwise wraps a bulk copy in a loop over the lanes.
__device__ inline bool is_elected_lane() {
  unsigned elected = 0;
  asm volatile("{ .reg .pred one; elect.sync _|one, 0xFFFFFFFF; selp.u32 %0, 1, 0, one; }"
               : "=r"(elected));
  return elected != 0;
}

}  // namespace voxops::cuda
