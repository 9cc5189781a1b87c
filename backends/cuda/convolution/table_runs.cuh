#pragma once

// The planners read a table in *runs* of 32 rows. Each lane of a warp takes an offset, so that the
// warp reads a whole row at a time, and has all rows of the run in flight together.

#include "convolution/plans.h"
#include "support/launch.cuh"

namespace voxops::cuda {

/// The entries of one offset in a run.
class RunColumn {
 public:
  /// The run starts at the row `first`, and may end with the table. The offset must exist.
  __device__ RunColumn(const NeighborTable& table, int first, int offset)
      : sources_(table.sources) {
    const int32_t* entry = table.entries + int64_t{first} * table.volume + offset;
    const int rows = table.rows - first;
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i, entry = in_registers(entry + table.volume)) {
      entries_[i] = i < rows ? *entry : -1;
    }
  }

  /// Calls use(i, source) for each row i of the run that has a source, in order.
  template <class Use>
  __device__ void for_each_source(const Use& use) const {
#pragma unroll
    for (int i = 0; i < kWarpSize; ++i) {
      if (static_cast<uint32_t>(entries_[i]) < sources_) {
        use(i, entries_[i]);
      }
    }
  }

 private:
  uint32_t sources_;
  int32_t entries_[kWarpSize];
};

}  // namespace voxops::cuda
