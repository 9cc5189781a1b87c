#pragma once

// Turns coordinate rows into short radix-sort keys. Free of torch, so that device code can share
// it.
//
// A row is read as 32-bit limbs, the most significant first: one per int32 column, two per int64.
// Neighbouring limbs merge into a mixed-radix word, which for a real scan holds the whole row. A
// longer key is sorted word by word, from its least significant end.

#include <cstdint>

#include "voxops/ops/common/limits.h"

namespace voxops {

inline constexpr int kMaxLimbs = 2 * kMaxColumns;

template <class Coord>
inline constexpr int kLimbsPerColumn = sizeof(Coord) / sizeof(uint32_t);

template <class Coord>
constexpr uint32_t limb_of(Coord value, int part) {
  return static_cast<uint32_t>(static_cast<uint64_t>(value) >>
                               (32 * (kLimbsPerColumn<Coord> - 1 - part)));
}

/// The values that one limb takes in non-negative coordinates. There are none if low > high.
struct LimbRange {
  uint32_t low;
  uint32_t high;

  static constexpr LimbRange none() { return {.low = UINT32_MAX, .high = 0}; }

  constexpr void include(LimbRange other) {
    low = other.low < low ? other.low : low;
    high = other.high > high ? other.high : high;
  }

  template <class Coord>
  constexpr void include(Coord value, int part) {
    const uint32_t limb = limb_of(value, part);
    const uint32_t negative = value < 0 ? UINT32_MAX : 0;
    include({.low = limb | negative, .high = limb & ~negative});
  }
};

struct KeyWord {
  uint32_t weights[kMaxLimbs];  ///< 0 for the limbs of other words
  uint32_t bias;
  uint32_t dropped;  ///< the key of a row with a negative entry: the largest, in the leading word
  int first_limb;    ///< 0 in the leading word
  int bits;

  /// Becomes the longest word that ends just before `end_limb`.
  constexpr void plan(const LimbRange* ranges, int limbs, int end_limb) {
    for (int limb = 0; limb < limbs; ++limb) {
      weights[limb] = 0;
    }
    bias = 0;
    uint64_t keys = 1;
    for (first_limb = end_limb; first_limb > 0; --first_limb) {
      const auto [low, high] = ranges[first_limb - 1];
      const uint64_t values = low > high ? 1 : uint64_t{high} - low + 1;
      if (keys > 1 && keys * values > UINT32_MAX) {
        break;
      }
      weights[first_limb - 1] = static_cast<uint32_t>(keys);
      bias += static_cast<uint32_t>(keys * low);
      keys *= values;
    }
    dropped = first_limb == 0 ? static_cast<uint32_t>(keys) : 0;
    const uint64_t largest = first_limb == 0 ? keys : keys - 1;
    bits = 0;
    while ((largest >> bits) != 0) {
      ++bits;
    }
  }

  template <class Coord, class Width>
  constexpr uint32_t of(const Coord* row, Width columns) const {
    Coord signs = 0;
    uint32_t key = 0;
    for (int column = 0; column < columns; ++column) {
      signs |= row[column];
      for (int part = 0; part < kLimbsPerColumn<Coord>; ++part) {
        key += limb_of(row[column], part) * weights[column * kLimbsPerColumn<Coord> + part];
      }
    }
    return signs < 0 ? dropped : key - bias;
  }
};

}  // namespace voxops
