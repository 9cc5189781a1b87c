#include "points/points.h"
#include "support/launch.cuh"

namespace voxops::cuda {
namespace {

/// A thread takes one column of a pair.
template <class Real>
__global__ void pull_neighbors(PullArguments<Real> arguments, int64_t items) {
  const int columns = arguments.points.columns;
  for_each_item(items, [&](int64_t item) {
    const int64_t pair = item / columns;
    const int64_t column = item - pair * columns;
    const int query = static_cast<int>(pair / arguments.k);
    const RowSpan sample = arguments.points.rows.of(arguments.queries.rows.sample_with(query));
    const int row = arguments.rows[pair];
    const int source = row >= 0 && row < sample.size() ? sample.begin + row : -1;
    Real pull = 0;
    if (source >= 0) {
      pull = (arguments.queries.data[int64_t{query} * columns + column] -
              arguments.points.data[int64_t{source} * columns + column]) *
             (2 * arguments.grad[pair]);
    }
    arguments.pulls[item] = pull;
    if (column == 0) {
      arguments.sources[pair] = source;
    }
  });
}

}  // namespace

template <class Real>
void launch_neighbor_pulls(Context& context, const PullArguments<Real>& arguments) {
  const int64_t items =
      int64_t{arguments.queries.rows.rows} * arguments.k * arguments.points.columns;
  launch<pull_neighbors<Real>>(context, "pull_neighbors", items, arguments, items);
}

template void launch_neighbor_pulls(Context&, const PullArguments<float>&);
template void launch_neighbor_pulls(Context&, const PullArguments<double>&);

}  // namespace voxops::cuda
