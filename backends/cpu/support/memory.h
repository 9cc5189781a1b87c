#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Allocator.h>

#include <cstdint>

namespace voxops::cpu {

/// An uninitialised tensor that the caller will write in full.
at::Tensor allocate(at::IntArrayRef shape, at::ScalarType dtype,
                    std::optional<at::MemoryFormat> format = {});

/// Uninitialised memory from torch's allocator.
c10::DataPtr allocate_bytes(size_t bytes);

/// Starts to fetch a cache line. The empty statement stops GCC from deleting a function that does
/// nothing else.
inline void prefetch(const void* address) {
  __builtin_prefetch(address);
  asm volatile("");
}

inline void prefetch_to_write(const void* address) {
  __builtin_prefetch(address, /*write=*/1);
  asm volatile("");
}

/// Uninitialised scratch memory from torch's allocator.
template <class T>
class Buffer {
 public:
  explicit Buffer(int64_t size) : memory_(allocate_bytes(size * sizeof(T))) {}

  T* data() const { return static_cast<T*>(memory_.get()); }

 private:
  c10::DataPtr memory_;
};

}  // namespace voxops::cpu
