#pragma once

// Checks of sizes against kMaxRows, which lets kernels number rows in 32 bits.

#include <c10/core/SymInt.h>
#include <c10/util/ArrayRef.h>
#include <c10/util/Exception.h>

#include <algorithm>
#include <cstdint>

#include "voxops/ops/common/limits.h"

namespace voxops::detail {

/// Checks and returns a number of rows, which is no longer symbolic when a kernel runs.
inline int64_t row_count(const char* op, const char* name, const c10::SymInt& rows) {
  const int64_t count = rows.expect_int();
  TORCH_CHECK(count >= 0 && count <= kMaxRows, op, ": ", name, " must be from 0 to ", kMaxRows,
              ", got ", count);
  return count;
}

/// Whether no size is negative, and their product is at most kMaxRows even if each 0 counts as 1.
inline bool fits_in_rows(c10::IntArrayRef sizes) {
  int64_t room = kMaxRows;
  for (const int64_t size : sizes) {
    if (size < 0 || size > room) {
      return false;
    }
    room /= std::max<int64_t>(size, 1);
  }
  return true;
}

/// The most rows that each of `owners` may have, such as the neighbours of so many queries.
inline int64_t most_rows_for_each(int64_t owners) {
  return kMaxRows / std::max<int64_t>(owners, 1);
}

}  // namespace voxops::detail
