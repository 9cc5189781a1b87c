#include "support/sdk_calls.h"

#include <ATen/ops/empty.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace voxops::sim {
namespace {

SimDataType sdk_type(const char* argument, at::ScalarType dtype) {
  switch (dtype) {
    case at::kInt:
      return SIM_INT32;
    case at::kLong:
      return SIM_INT64;
    case at::kFloat:
      return SIM_FLOAT32;
    case at::kDouble:
      return SIM_FLOAT64;
    default:
      TORCH_CHECK_NOT_IMPLEMENTED(false, "sim: ", argument,
                                  " must be int32, int64, float32 or float64, got ", dtype);
  }
}

}  // namespace

void check(SimStatus status, const char* call) {
  TORCH_CHECK_NOT_IMPLEMENTED(status != SIM_NOT_SUPPORTED, "sim: ", call,
                              " does not support these arguments");
  TORCH_CHECK(status == SIM_SUCCESS, "sim: ", call, " failed: ", simStatusText(status));
}

SimReduction sdk_reduction(reduce_t reduce) {
  if (reduce == MAX) {
    return SIM_REDUCE_MAX;
  }
  return reduce == MEAN ? SIM_REDUCE_MEAN : SIM_REDUCE_SUM;
}

Descriptor::Descriptor(const char* argument, const at::Tensor& matrix)
    : descriptor_(nullptr, simDestroyDescriptor) {
  TORCH_CHECK_NOT_IMPLEMENTED(matrix.size(0) <= kSimMaxRows, "sim: ", argument,
                              " must have at most ", kSimMaxRows, " rows, got ", matrix.size(0));
  SimDescriptor* created = nullptr;
  check(simCreateDescriptor(&created, sdk_type(argument, matrix.scalar_type()), matrix.size(0),
                            matrix.size(1)),
        "simCreateDescriptor");
  descriptor_.reset(created);
}

Session::Session()
    : device_(c10::impl::VirtualGuardImpl(at::kPrivateUse1).getDevice()),
      queue_(nullptr, simDestroyQueue),
      handle_(nullptr, simDestroyHandle) {
  SimQueue* queue = nullptr;
  check(simCreateQueue(&queue, device_.index()), "simCreateQueue");
  queue_.reset(queue);
  SimHandle* handle = nullptr;
  check(simCreateHandle(&handle, queue), "simCreateHandle");
  handle_.reset(handle);
}

at::Tensor Session::workspace(SimStatus (*query)(const SimDescriptor*, size_t*),
                              const Descriptor& descriptor) const {
  size_t bytes = 0;
  check(query(descriptor.get(), &bytes), "a workspace query");
  return at::empty({static_cast<int64_t>(bytes)}, at::device(device_).dtype(at::kByte));
}

int32_t* Session::count_slot() {
  count_ = at::empty({}, at::device(device_).dtype(at::kInt));
  return count_.mutable_data_ptr<int32_t>();
}

int Session::read_count() const {
  check(simSyncQueue(queue_.get()), "simSyncQueue");
  return count_.item<int>();
}

at::Tensor trimmed(const at::Tensor& tensor, int64_t rows) {
  return tensor.narrow(0, 0, rows).clone();
}

}  // namespace voxops::sim
