#pragma once

// The voxel query. It needs no index of its own, since the caller's table holds a point for each
// cell. A query visits a window of cells around its own, and keeps the first points that are near.

#include "points/points.h"
#include "support/warp.cuh"

namespace voxops::cuda {

/// The cells of one axis that a query visits.
struct AxisWindow {
  int64_t first;
  int64_t size;

  __device__ AxisWindow(int64_t cell, int64_t reach, int64_t cells)
      : first(max(cell - reach, int64_t{0})),
        size(max(min(cell + reach + 1, cells) - first, int64_t{0})) {}
};

/// A warp takes a query, and its lanes take 32 cells of the window at a time.
template <class Real>
__global__ __launch_bounds__(kBlockThreads) void search_voxel_windows(Search<Real> search,
                                                                      VoxelWindows windows,
                                                                      Real radius) {
  for_each_warp_item(search.queries.rows.rows, [&](int query) {
    const auto& shape = windows.table_shape;
    const int32_t* cell = windows.cells + int64_t{query} * 4;
    const int64_t sample = cell[0];
    const AxisWindow outer(cell[1], windows.reach[0], shape[1]);
    const AxisWindow middle(cell[2], windows.reach[1], shape[2]);
    const AxisWindow inner(cell[3], windows.reach[2], shape[3]);
    const int64_t volume =
        sample >= 0 && sample < shape[0] ? outer.size * middle.size * inner.size : 0;
    const points::Position<Real> position = search.queries.position(query);

    const auto match_in = [&](int64_t step) {
      const int64_t line = step / inner.size;
      const int64_t plane = sample * shape[1] + outer.first + line / middle.size;
      const int row =
          windows.table[(plane * shape[2] + middle.first + line % middle.size) * shape[3] +
                        inner.first + step % inner.size];
      if (row < 0 || row >= search.points.rows.rows) {
        return -1;
      }
      const Real squared = points::squared_distance(position, search.points.position(row));
      return squared <= radius * radius && squared < points::kInfinite<Real> ? row : -1;
    };

    int32_t* found = search.rows + int64_t{query} * search.k;
    int count = 0;
    for (int64_t first = 0; first < volume && count < search.k; first += kWarpSize) {
      const int row = first + lane_id() < volume ? match_in(first + lane_id()) : -1;
      const unsigned matches = __ballot_sync(kFullWarp, row >= 0);
      if (const int slot = count + __popc(matches & lanes_below()); row >= 0 && slot < search.k) {
        found[slot] = row;
      }
      count += __popc(matches);
    }
    for (int slot = count + lane_id(); slot < search.k; slot += kWarpSize) {
      found[slot] = -1;
    }
  });
}

}  // namespace voxops::cuda
