#pragma once

// Free of torch, so that device code can share it.

#include <cstdint>

#include "voxops/ops/quantize/row_hash.h"

namespace voxops {

/// An open-addressing table of distinct coordinate rows, at most a quarter full since most searches
/// miss. An entry is a row number under a tag from the hash, so a miss rarely reads coordinates,
/// and a bit says whether a search must go on past it. Cells that are neighbours along the first
/// axis get neighbouring slots, and share a cache line.
template <class Width>
class CoordinateTable {
 public:
  static constexpr uint32_t kEmpty = UINT32_MAX;

  struct Probe {
    uint32_t slot;
    uint32_t tag;
  };

  static constexpr int slot_bits_for(int64_t rows) {
    return rows > (1 << 29) ? 31 : hash_table_bits(2 * rows);
  }

  constexpr CoordinateTable(uint32_t* slots, const int32_t* coords, int rows, Width columns)
      : slots_(slots),
        coords_(coords),
        columns_(columns),
        slot_mask_((1U << slot_bits_for(rows)) - 1),
        row_mask_(static_cast<uint32_t>((int64_t{1} << hash_table_bits(rows + 1)) - 1)) {}

  constexpr const int32_t* coords() const { return coords_; }
  constexpr int64_t columns() const { return columns_; }

  /// Where the search starts for the row whose columns `at` gives.
  template <class At>
  constexpr Probe probe(At at) const {
    // The columns are the coefficients of a polynomial. With a constant width its powers are
    // constants too, and the terms are independent of each other.
    uint64_t hash = 0;
    uint64_t power = 1;
    for (auto column = static_cast<int>(columns()) - 1; column >= 0; --column) {
      const auto value = static_cast<uint32_t>(at(column));
      power *= 0x9E3779B97F4A7C15ULL;
      hash += (column == 1 ? value / kRun : value) * power;
    }
    hash = (hash ^ (hash >> 32)) * 0xD6E8FEB86659FD93ULL;
    const uint32_t place = static_cast<uint32_t>(at(1)) % kRun;
    return {.slot = (static_cast<uint32_t>(hash >> 33) + place) & slot_mask_,
            .tag = (static_cast<uint32_t>(hash) + (place << 29)) & ~row_mask_};
  }

  constexpr uint32_t* slot_of(Probe probe) const { return slots_ + probe.slot; }

  /// `claim(slot, entry)` writes the entry if the slot is empty and says whether it was;
  /// `mark(slot, bit)` sets a bit. Both are atomic.
  template <class Claim, class Mark>
  constexpr void insert(int row, Claim claim, Mark mark) const {
    Probe at = probe([&](int column) { return coords_[row * columns() + column]; });
    for (; !claim(slot_of(at), at.tag | row); at.slot = next(at.slot)) {
      mark(slot_of(at), passed_bit());
    }
  }

  /// The row in `entry` if it carries the probe's tag, else -1.
  constexpr int candidate(Probe probe, uint32_t entry) const {
    const bool tagged = (entry != kEmpty) & ((entry ^ probe.tag) <= row_mask_);
    return tagged ? static_cast<int>(entry & (row_mask_ >> 1)) : -1;
  }

  /// Whether a row that belongs in this entry's slot went to a later one.
  constexpr bool was_passed(uint32_t entry) const {
    return (entry != kEmpty) & ((entry & passed_bit()) != 0);
  }

  template <class At>
  constexpr bool holds(int row, At at) const {
    bool equal = true;
    for (int column = 0; column < columns(); ++column) {
      equal &= coords_[row * columns() + column] == at(column);
    }
    return equal;
  }

  /// The row that `at` describes, or -1.
  template <class At>
  constexpr int find(Probe probe, At at) const {
    for (;; probe.slot = next(probe.slot)) {
      const uint32_t entry = *slot_of(probe);
      if (const int row = candidate(probe, entry); row >= 0 && holds(row, at)) {
        return row;
      }
      if (!was_passed(entry)) {
        return -1;
      }
    }
  }

 private:
  static constexpr uint32_t kRun = 8;

  /// The highest bit of the row field, which no row number reaches.
  constexpr uint32_t passed_bit() const { return row_mask_ ^ (row_mask_ >> 1); }

  /// An odd step visits every slot, and this one clears a run of neighbours.
  constexpr uint32_t next(uint32_t slot) const { return (slot + kRun + 1) & slot_mask_; }

  uint32_t* slots_;
  const int32_t* coords_;
  Width columns_;
  uint32_t slot_mask_;
  uint32_t row_mask_;
};

/// The columns of a query moved by an offset, in 64 bits so that an overflow matches no row.
struct MovedRow {
  const int32_t* query;
  const int32_t* offset;

  constexpr int64_t operator()(int column) const {
    return int64_t{query[column]} + (column == 0 ? 0 : offset[column - 1]);
  }
};

}  // namespace voxops
