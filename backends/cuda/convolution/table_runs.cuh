#pragma once

// The planners read a table in *runs* of 32 rows. Each lane of a warp takes an offset, so that the
// warp reads a whole row at a time, and has all rows of the run in flight together.

#include "convolution/plans.h"
#include "support/launch.cuh"

namespace voxops::cuda {

/// The *plane* of an offset in the run from the row `first` on: a bit for each row that has a
/// source there. The run may end with the table, and the offset must exist.
__device__ inline uint32_t plane_of(const NeighborTable& table, int first, int offset) {
  const int32_t* entry = table.entries + int64_t{first} * table.volume + offset;
  const int rows = table.rows - first;
  uint32_t entries[kWarpSize];
#pragma unroll
  for (int i = 0; i < kWarpSize; ++i, entry = in_registers(entry + table.volume)) {
    entries[i] = i < rows ? *entry : -1;
  }
  uint32_t plane = 0;
#pragma unroll
  for (int i = 0; i < kWarpSize; ++i) {
    plane |= entries[i] < static_cast<uint32_t>(table.sources) ? 1U << i : 0;
  }
  return plane;
}

}  // namespace voxops::cuda
