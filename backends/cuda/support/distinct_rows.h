#pragma once

// The search for the distinct rows of a matrix, which the quantize and coordinates families share.

#include <functional>

#include "support/context.h"
#include "support/live_rows.h"

namespace voxops::cuda {

/// A contiguous matrix on the device, whose rows are compared as 32-bit words.
struct WordMatrix {
  const void* data;
  LiveRows rows;
  int64_t words;  ///< in a row
};

struct DistinctOutputs {
  int64_t* index;    ///< [distinct rows]: where each first occurs
  int64_t* inverse;  ///< [rows]: each row's place among the distinct ones
  void* rows;        ///< the distinct rows, aligned to 16 bytes, or null if they are not wanted
};

/// Allocates the outputs. It is called with the number of distinct rows, once that is known.
using AllocateDistinct = std::function<DistinctOutputs(int)>;

/// Launches a kernel that fills the matrix, and that may report a failure to the mailbox.
using FillMatrix = std::function<void(Mailbox*)>;

/// Numbers the distinct rows by first occurrence, and waits for the device to learn their number.
/// `fill`, if given, is called first. Returns false, without calling `allocate`, if its kernel
/// reported a failure.
bool launch_distinct_rows(Context& context, const WordMatrix& matrix,
                          const AllocateDistinct& allocate, const FillMatrix& fill = {});

}  // namespace voxops::cuda
