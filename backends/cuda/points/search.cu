// The launchers of the three searches, and the rule that chooses between a tree and all pairs.

#include "points/search_all.cuh"
#include "points/search_tree.cuh"
#include "points/search_voxels.cuh"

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
