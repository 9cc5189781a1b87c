#pragma once

#include <cstdint>

#include "support/memory.h"

namespace voxops::cpu {

struct KeyedRow {
  uint32_t key;
  int32_t row;
};

/// A list of keyed rows that can be sorted, rekeyed and sorted again.
class RadixSorter {
 public:
  explicit RadixSorter(int size) : size_(size), items_(size), spare_(size) {}

  /// Uninitialised at first. Sorting may change the pointer.
  KeyedRow* items() const { return items_.data(); }

  /// Sorts stably by keys that are below 2^bits.
  void sort(int bits);

 private:
  int size_;
  Buffer<KeyedRow> items_;
  Buffer<KeyedRow> spare_;
};

}  // namespace voxops::cpu
