#include "points/search_all.cuh"
#include "points/search_tree.cuh"

namespace voxops::cuda {
namespace {

template <class Real, class Rule>
void launch_search(Context& context, const Search<Real>& search, const Rule& rule) {
  constexpr int kMostPointsWithoutTree = 512;  // in a sample, on average
  const SampleRows& rows = search.points.rows;
  const bool tree_pays = search.points.columns <= 3 && rows.samples > 0 &&
                         rows.rows / rows.samples > kMostPointsWithoutTree;
  if (tree_pays) {
    launch_tree_search(context, search, rule);
  } else {
    launch_all_pairs_search(context, search, rule);
  }
}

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

}  // namespace

template <class Real>
void launch_nearest_neighbors(Context& context, const Search<Real>& search, Real* distances) {
  launch_search(context, search, NearestRule<Real>{distances});
}

template <class Real>
void launch_ball_query(Context& context, const Search<Real>& search, points::Shell<Real> shell) {
  launch_search(context, search, BallRule<Real>{shell});
}

template <class Real>
void launch_voxel_query(Context& context, const Search<Real>& search, const VoxelWindows& windows,
                        Real radius) {
  launch<search_voxel_windows<Real>>(context, "search_voxel_windows",
                                     int64_t{search.queries.rows.rows} * kWarpSize, search, windows,
                                     radius);
}

template void launch_nearest_neighbors(Context&, const Search<float>&, float*);
template void launch_nearest_neighbors(Context&, const Search<double>&, double*);
template void launch_ball_query(Context&, const Search<float>&, points::Shell<float>);
template void launch_ball_query(Context&, const Search<double>&, points::Shell<double>);
template void launch_voxel_query(Context&, const Search<float>&, const VoxelWindows&, float);
template void launch_voxel_query(Context&, const Search<double>&, const VoxelWindows&, double);

}  // namespace voxops::cuda
