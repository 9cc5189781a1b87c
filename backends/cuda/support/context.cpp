#include "support/context.h"

#include <ATen/core/CachingHostAllocator.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGraphsC10Utils.h>
#include <c10/cuda/CUDAStream.h>

#include <atomic>

namespace voxops::cuda {

Context::Context()
    : device_(c10::cuda::current_device()), stream_(c10::cuda::getCurrentCUDAStream()) {}

Context::~Context() {
  // Kernels may still be using this memory. Freeing it is safe, since the allocator hands it out
  // again only for later work on the same stream.
  for (void* allocation : allocations_) {
    c10::cuda::CUDACachingAllocator::raw_delete(allocation);
  }
}

char* Context::allocate(size_t bytes) {
  if (bytes == 0) {
    return nullptr;
  }
  allocations_.reserve(allocations_.size() + 1);
  return static_cast<char*>(
      allocations_.emplace_back(c10::cuda::CUDACachingAllocator::raw_alloc(bytes)));
}

void Context::fix_capacity(int capacity, int32_t* tally) {
  capacity_ = capacity;
  tally_ = tally;
}

Mailbox* Context::open_mailbox() {
  if (tally_ != nullptr) {
    check(cudaMemsetAsync(tally_, 0, sizeof(Mailbox), stream_), "memset");
    return reinterpret_cast<Mailbox*>(tally_);
  }
  TORCH_CHECK(c10::cuda::currentStreamCaptureStatusMayInitCtx() == c10::cuda::CaptureStatus::None,
              "voxops: the size of this operator's output depends on the data, so a CUDA graph "
              "cannot capture it");
  const auto pinned =
      std::make_shared<c10::DataPtr>(at::getHostAllocator(at::kCUDA)->allocate(sizeof(Mailbox)));
  mailbox_ = std::shared_ptr<Mailbox>(pinned, new (pinned->get()) Mailbox);
  // Pinned memory that torch has registered itself may have another address on the device.
  void* on_device = nullptr;
  check(cudaHostGetDevicePointer(&on_device, mailbox_.get(), 0), "mapping the mailbox");
  return static_cast<Mailbox*>(on_device);
}

std::optional<int> Context::rows_to_allocate() const {
  const int rows = posted_rows();
  return tally_ != nullptr || mailbox_->failed == 0 ? std::optional(rows) : std::nullopt;
}

int Context::posted_rows() const {
  if (tally_ != nullptr) {
    return capacity_;
  }
  // A kernel that has failed never posts its count, and only the driver can tell. Asking it is
  // slow, so the loop mostly reads the mailbox.
  constexpr int kPollsPerQuery = 1 << 16;
  for (int64_t polls = 1; mailbox_->count == Mailbox::kPending; ++polls) {
    if (polls % kPollsPerQuery != 0) {
      continue;
    }
    if (const cudaError_t status = cudaStreamQuery(stream_); status != cudaErrorNotReady) {
      check(status, "a kernel on this stream");
      TORCH_INTERNAL_ASSERT(mailbox_->count != Mailbox::kPending);
    }
  }
  std::atomic_thread_fence(std::memory_order_acquire);
  return mailbox_->count;
}

void Context::check(cudaError_t status, const char* kernel) const {
  if (status == cudaSuccess) {
    return;
  }
  cudaGetLastError();  // Clears the error, which the next CUDA call would report again.
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorInvalidDeviceFunction) {
    int major = 0;
    int minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device_);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device_);
    TORCH_CHECK(false, "voxops was built for compute capability " VOXOPS_CUDA_CAPABILITIES,
                ", and cuda:", device_, " has ", major, ".", minor,
                ". Rebuild it: TORCH_CUDA_ARCH_LIST=", major, ".", minor,
                " pip install --no-build-isolation --no-deps --force-reinstall .");
  }
  TORCH_CHECK(false, "voxops: ", kernel, " failed: ", cudaGetErrorString(status));
}

}  // namespace voxops::cuda
