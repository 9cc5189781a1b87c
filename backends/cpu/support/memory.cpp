#include "support/memory.h"

#include <ATen/EmptyTensor.h>
#include <c10/core/CPUAllocator.h>
#include <sys/mman.h>

#include <memory>

namespace voxops::cpu {
namespace {

/// Faulting fresh memory in, 4 KiB at a time, can cost more than the kernel that fills it.
void prefer_huge_pages([[maybe_unused]] void* memory, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  size_t room = bytes;
  constexpr size_t kHugePage = size_t{2} << 20;
  if (bytes >= 2 * kHugePage && std::align(kHugePage, kHugePage, memory, room) != nullptr) {
    madvise(memory, room / kHugePage * kHugePage, MADV_HUGEPAGE);  // Only a hint: it may fail.
  }
#endif
}

}  // namespace

at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype,
                    std::optional<at::MemoryFormat> format) {
  at::Tensor tensor = at::detail::empty_cpu(shape, dtype, /*pin_memory=*/false, format);
  prefer_huge_pages(tensor.mutable_data_ptr(), tensor.nbytes());
  return tensor;
}

c10::DataPtr allocate_bytes(size_t bytes) {
  c10::DataPtr memory = c10::GetCPUAllocator()->allocate(bytes);
  prefer_huge_pages(memory.get(), bytes);
  return memory;
}

}  // namespace voxops::cpu
