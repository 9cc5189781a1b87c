#pragma once

#include <cstdint>

#include "support/context.h"

namespace voxops::cuda {

/// Gives `value` to `count` bytes of device memory, in the order of the context's stream.
inline void fill_bytes(const Context& context, void* bytes, int64_t count, uint8_t value) {
  if (count > 0) {
    context.check(cudaMemsetAsync(bytes, value, count, context.stream()), "memset");
  }
}

/// Sets every bit of `count` 32-bit words, which makes each a gap or an empty slot.
inline void set_all_bits(const Context& context, void* words, int64_t count) {
  fill_bytes(context, words, count * int64_t{sizeof(int32_t)}, 0xFF);
}

}  // namespace voxops::cuda
