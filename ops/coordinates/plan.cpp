#include "voxops/ops/coordinates/plan.h"

#include <c10/core/CPUAllocator.h>

#include <memory>
#include <utility>

namespace voxops::detail {
namespace {

struct Plan {
  const registry::Table* planner;
  at::Tensor subject;  ///< held, so that no other tensor can take its address
  std::vector<at::Tensor> parts;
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

}  // namespace

at::Tensor plan_handle(const registry::Table& planner, const at::Tensor& subject,
                       std::vector<at::Tensor> parts) {
  auto* plan = new Plan{.planner = &planner, .subject = subject, .parts = std::move(parts)};
  c10::DataPtr owner(&plan->byte, plan, delete_plan, c10::kCPU);
  c10::Storage storage(c10::Storage::use_byte_size_t{}, 1, std::move(owner),
                       c10::GetCPUAllocator());
  at::Tensor handle = at::detail::make_tensor<c10::TensorImpl>(
      std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU),
      caffe2::TypeMeta::Make<uint8_t>());
  handle.unsafeGetTensorImpl()->set_sizes_contiguous({1});
  return handle;
}

at::TensorList plan_parts(const at::Tensor& handle) {
  const Plan* plan = plan_in(handle);
  return plan != nullptr ? at::TensorList(plan->parts) : at::TensorList();
}

bool is_plan_for(const at::Tensor& handle, const registry::Table& planner,
                 const at::Tensor& subject) {
  const Plan* plan = plan_in(handle);
  return plan != nullptr && plan->planner == &planner && is_same_memory(plan->subject, subject);
}

}  // namespace voxops::detail
