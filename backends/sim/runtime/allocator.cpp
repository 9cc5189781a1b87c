// Device memory is host memory that shows up a kernel's mistakes: it starts out poisoned, and the
// bytes on either side of it are checked when it is freed.

#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "internal.h"

namespace torch_sim {
namespace {

constexpr size_t kGuardBytes = 256;
constexpr std::byte kGuard{0xA5};
constexpr std::byte kPoison{0x7F};  // NaN or a huge number, in every dtype.

struct Block {
  std::byte* memory;
  size_t bytes;

  std::byte* data() const { return memory + kGuardBytes; }
};

bool is_intact(const std::byte* guard) {
  return std::all_of(guard, guard + kGuardBytes, [](std::byte byte) { return byte == kGuard; });
}

void release(void* context) {
  const auto* block = static_cast<Block*>(context);
  if (!is_intact(block->memory) || !is_intact(block->data() + block->bytes)) {
    // A deleter cannot throw, and the heap may be damaged too.
    std::fprintf(stderr, "sim: a kernel wrote outside a block of %zu bytes\n", block->bytes);
    std::abort();
  }
  c10::free_cpu(block->memory);
  delete block;
}

struct Allocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    auto* memory = static_cast<std::byte*>(c10::alloc_cpu(bytes + 2 * kGuardBytes));
    auto* block = new Block{.memory = memory, .bytes = bytes};
    std::fill_n(memory, kGuardBytes, kGuard);
    std::fill_n(block->data(), bytes, kPoison);
    std::fill_n(block->data() + bytes, kGuardBytes, kGuard);
    return {block->data(), block, release, current_device()};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    std::memcpy(to, from, bytes);
  }
};

}  // namespace

c10::Allocator* allocator() {
  static Allocator instance;
  return &instance;
}

}  // namespace torch_sim
