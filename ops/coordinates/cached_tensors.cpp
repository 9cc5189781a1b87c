#include "voxops/ops/coordinates/cached_tensors.h"

#include <c10/core/Event.h>
#include <c10/core/impl/VirtualGuardImpl.h>
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/common/tracing.h"
#include "voxops/ops/coordinates/plan.h"

namespace voxops::detail {
namespace {

std::mutex cache_mutex;

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { cache_mutex.lock(); }, [] { cache_mutex.unlock(); }, [] { cache_mutex.unlock(); });

c10::Stream current_stream(c10::Device device) {
  return c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
}

/// Tells the allocator that `stream` uses the tensor, or the plan that it is the handle of.
void record_use(const at::Tensor& tensor, c10::Stream stream) {
  if (tensor.device() == stream.device() && tensor.has_storage()) {
    c10::impl::getDeviceGuardImpl(stream.device_type())
        ->recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
  }
  for (const at::Tensor& part : plan_parts(tensor)) {
    record_use(part, stream);
  }
}

}  // namespace

std::unique_lock<std::mutex> lock_caches() {
  return std::unique_lock(cache_mutex);
}

CachedTensors::CachedTensors(Tensors tensors) : tensors_(std::move(tensors)) {
  const at::Tensor& first = tensors_.front();
  if (!first.is_cpu() && !first.is_meta() && is_real(first)) {
    maker_ = current_stream(first.device());
  }
}

const Tensors& CachedTensors::read() const {
  if (maker_) {
    const c10::Stream stream = current_stream(maker_->device());
    // A capture may not depend on work outside it. It begins after all earlier work has finished.
    if (stream != *maker_ && !is_shared_with(stream) && !is_capturing(tensors_.front())) {
      c10::Event made(maker_->device_type());
      made.record(*maker_);
      made.block(stream);
      share_with(stream);
    }
  }
  return tensors_;
}

bool CachedTensors::is_shared_with(c10::Stream stream) const {
  const auto lock = lock_caches();
  return std::ranges::find(readers_, stream) != readers_.end();
}

void CachedTensors::share_with(c10::Stream stream) const {
  for (const at::Tensor& tensor : tensors_) {
    record_use(tensor, stream);
  }
  const auto lock = lock_caches();
  readers_.push_back(stream);
}

}  // namespace voxops::detail
