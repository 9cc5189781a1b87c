#pragma once

// Free of torch, so that device code can share it.

#include <bit>
#include <cstdint>

namespace voxops {

/// Hashes a row of integers, 64 bits at a time. The high bits of the result are the best mixed.
class RowHash {
 public:
  constexpr void add(uint64_t word) {
    state_ = (state_ ^ word) * 0x9E3779B97F4A7C15ULL;
    state_ ^= state_ >> 32;
  }

  constexpr void add(uint32_t low, uint32_t high) { add(uint64_t{high} << 32 | low); }

  constexpr uint64_t value() const { return state_ * 0xD6E8FEB86659FD93ULL; }

 private:
  uint64_t state_ = 0;
};

/// The number of bits in a slot number, for a table that `rows` fill at most half.
constexpr int hash_table_bits(int64_t rows) {
  return rows <= 1 ? 1 : static_cast<int>(std::bit_width(static_cast<uint64_t>(2 * rows - 1)));
}

}  // namespace voxops
