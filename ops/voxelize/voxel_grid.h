#pragma once

// Free of torch, so that device code can share the formula.

#include <cstdint>
#include <span>

#include "voxops/registry/export.h"

namespace voxops {

/// A box cut into equal cells. Each array is in x, y, z order.
struct VoxelGrid {
  float size[3];
  float low[3];
  float high[3];
  float cells[3];  ///< whole numbers below 2^31: (high - low) / size, with a half rounded up

  /// Writes the cell of the point (x, y, z) as z, y, x, or -1 three times if it has none.
  /// `Real` is double for float64 points and float for the rest.
  template <class Real>
  constexpr bool locate(Real x, Real y, Real z, int32_t* zyx) const {
    // A true division: multiplying by the reciprocal moves points that lie on a border.
    const Real cell_x = (x - low[0]) / size[0];
    const Real cell_y = (y - low[1]) / size[1];
    const Real cell_z = (z - low[2]) / size[2];
    const bool inside = (cell_x >= 0) & (cell_x < cells[0]) & (cell_y >= 0) & (cell_y < cells[1]) &
                        (cell_z >= 0) & (cell_z < cells[2]);
    zyx[0] = static_cast<int32_t>(inside ? cell_z : -1);
    zyx[1] = static_cast<int32_t>(inside ? cell_y : -1);
    zyx[2] = static_cast<int32_t>(inside ? cell_x : -1);
    return inside;
  }
};

/// Checks one or three sizes and the range (three minima, then three maxima) for the operator `op`.
VOXOPS_API VoxelGrid make_voxel_grid(const char* op, std::span<const float> voxel_size,
                                     std::span<const float> point_range);
VOXOPS_API VoxelGrid make_voxel_grid(const char* op, std::span<const double> voxel_size,
                                     std::span<const double> point_range);

}  // namespace voxops
