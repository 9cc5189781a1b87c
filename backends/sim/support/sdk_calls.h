#pragma once

// The SDK's objects and status codes, in torch's terms. It has no half precision, so the
// adapters pass it widened() tensors, which meets the contract.

#include <ATen/core/Tensor.h>
#include <simsdk.h>

#include <memory>

#include "voxops/ops/common/reduction.h"

namespace voxops::sim {

/// Throws unless `status` is a success. What the SDK does not support is a NotImplementedError,
/// which the conformance run reports as unsupported and not as a failure.
void check(SimStatus status, const char* call);

SimReduction sdk_reduction(reduce_t reduce);

/// Describes a contiguous matrix, or refuses its dtype or size under the name `argument`.
class Descriptor {
 public:
  Descriptor(const char* argument, const at::Tensor& matrix);

  const SimDescriptor* get() const { return descriptor_.get(); }

 private:
  std::unique_ptr<SimDescriptor, decltype(&simDestroyDescriptor)> descriptor_;
};

/// A queue and a handle on the current device, which dispatch has set to that of the tensors.
class Session {
 public:
  Session();

  SimHandle* handle() const { return handle_.get(); }

  /// Scratch memory of the size that `query` asks for, from torch's allocator.
  at::Tensor workspace(SimStatus (*query)(const SimDescriptor*, size_t*),
                       const Descriptor& descriptor) const;

  /// Device memory for a kernel to write an output's length to.
  int32_t* count_slot();

  /// Waits for the queue and reads that length.
  int read_count() const;

 private:
  c10::Device device_;
  std::unique_ptr<SimQueue, decltype(&simDestroyQueue)> queue_;
  std::unique_ptr<SimHandle, decltype(&simDestroyHandle)> handle_;
  at::Tensor count_;
};

/// A copy of the first rows, so that the rest of an upper-bound allocation is freed.
at::Tensor trimmed(const at::Tensor& tensor, int64_t rows);

}  // namespace voxops::sim
