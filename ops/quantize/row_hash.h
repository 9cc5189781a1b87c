#pragma once

// Free of torch, so that device code can share it.

#include <bit>
#include <cstdint>

namespace voxops {

/// Hashes a row of integers, 64 bits at a time.
class RowHash {
 public:
  /// Spreads the word over the whole state before the next one comes. A product carries bits only
  /// upwards, so its upper half is folded back. Without that, the multiples of a large power of two
  /// would lie in a few bits, where the next word could cancel them.
  constexpr void add(uint64_t word) {
    const __uint128_t product = static_cast<__uint128_t>(state_ ^ word) * 0x9E3779B97F4A7C15ULL;
    state_ = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
  }

  constexpr void add(uint32_t low, uint32_t high) { add(uint64_t{high} << 32 | low); }

  /// Its high bits are the best mixed.
  constexpr uint64_t value() const { return state_ * 0xD6E8FEB86659FD93ULL; }

 private:
  uint64_t state_ = 0x2545F4914F6CDD1DULL;  ///< not 0, which would make small words small products
};

/// The number of bits in a slot number, for a table that `rows` fill at most half.
constexpr int hash_table_bits(int64_t rows) {
  return rows <= 1 ? 1 : static_cast<int>(std::bit_width(static_cast<uint64_t>(2 * rows - 1)));
}

}  // namespace voxops
