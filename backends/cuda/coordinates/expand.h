#pragma once

#include <functional>
#include <span>

#include "support/context.h"
#include "support/live_rows.h"
#include "voxops/ops/coordinates/column_steps.h"

namespace voxops::cuda {

/// The arguments of expand_impl. Only `coords` is on the device.
struct ExpandArguments {
  const int32_t* coords;  ///< [rows, grid.columns]
  LiveRows rows;
  std::span<const int32_t> offsets;
  ColumnSteps grid;
  std::span<const int64_t> extent;
};

struct ExpandOutputs {
  int32_t* rows;   ///< the distinct sums, aligned to 16 bytes
  int32_t* table;  ///< [distinct sums, offsets], or null if it is not wanted
};

/// Allocates the outputs. It is called with the number of distinct sums, once that is known.
using AllocateExpanded = std::function<ExpandOutputs(int)>;

/// Waits for the device once. Returns false, without calling `allocate`, if there is no extent and
/// a sum on the grid leaves int32.
bool launch_expand(Context& context, const ExpandArguments& arguments,
                   const AllocateExpanded& allocate);

}  // namespace voxops::cuda
