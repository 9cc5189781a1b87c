#include "voxops/ops/coordinates/plan.h"

#include <c10/core/CPUAllocator.h>

#include <memory>
#include <utility>

#include "voxops/ops/common/capture_impl.h"
#include "voxops/ops/coordinates/cached_tensors.h"

namespace voxops::detail {
namespace {

struct Plan {
  const registry::Table* planner;
  at::Tensor subject;  ///< held, so that no other tensor can take its address
  std::vector<at::Tensor> parts{};
  std::function<std::vector<at::Tensor>()> make{};  ///< only in a deferred plan
  /// Once a deferred plan is made: the subject, and a handle of its parts. See lock_caches().
  mutable std::optional<CachedTensors> made{};
  alignas(64) uint8_t byte = 0;  ///< the handle's value, aligned as compiled code expects
};

void delete_plan(void* plan) {
  delete static_cast<Plan*>(plan);
}

const Plan* plan_in(const at::Tensor& handle) {
  if (!handle.defined() || !handle.has_storage() || !registry::has_memory(handle)) {
    return nullptr;
  }
  return handle.storage().data_ptr().cast_context<Plan>(delete_plan);
}

bool is_same_memory(const at::Tensor& one, const at::Tensor& other) {
  return one.is_same(other) ||
         (one.has_storage() && other.has_storage() && registry::has_memory(other) &&
          one.is_alias_of(other) && one.storage_offset() == other.storage_offset() &&
          one.sizes() == other.sizes());
}

/// The handle takes ownership of the plan.
at::Tensor handle_of(Plan* plan) {
  c10::DataPtr owner(&plan->byte, plan, delete_plan, c10::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t{}, 1, std::move(owner),
                       c10::GetCPUAllocator());
  at::Tensor handle = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      caffe2::TypeMeta::Make<uint8_t>());
  handle.unsafeGetTensorImpl()->set_sizes_contiguous({1});
  return handle;
}

/// Makes a deferred plan unless that has been done, by the rules of MapStore::cached().
at::Tensor made_handle(const Plan& plan) {
  auto lock = lock_caches();
  const bool is_made = plan.made.has_value();
  lock.unlock();
  if (!is_made) {
    CachedTensors ours({plan.subject, plan_handle(*plan.planner, plan.subject, plan.make())});
    if (is_capturing(plan.subject)) {
      return ours.peek().back();
    }
    lock.lock();
    if (!plan.made) {
      plan.made.emplace(std::move(ours));
    }
    lock.unlock();
  }
  return plan.made.value().read().back();
}

}  // namespace

at::Tensor plan_handle(const registry::Table& planner, const at::Tensor& subject,
                       std::vector<at::Tensor> parts) {
  return handle_of(new Plan{.planner = &planner, .subject = subject, .parts = std::move(parts)});
}

at::Tensor deferred_plan_handle(const registry::Table& planner, const at::Tensor& subject,
                                std::function<std::vector<at::Tensor>()> make) {
  return handle_of(new Plan{.planner = &planner, .subject = subject, .make = std::move(make)});
}

at::TensorList plan_parts(const at::Tensor& handle) {
  const Plan* plan = plan_in(handle);
  return plan != nullptr ? at::TensorList(plan->parts) : at::TensorList();
}

std::vector<at::Tensor> opened(const at::Tensor& handle) {
  const Plan* plan = plan_in(handle);
  return plan_parts(plan != nullptr && plan->make ? made_handle(*plan) : handle).vec();
}

bool is_plan_for(const at::Tensor& handle, const registry::Table& planner,
                 const at::Tensor& subject) {
  const Plan* plan = plan_in(handle);
  return plan != nullptr && plan->planner == &planner && is_same_memory(plan->subject, subject);
}

}  // namespace voxops::detail
