#include "points/points.h"

#include "support/fill.h"
#include "support/tensors.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/points/neighbors_impl.h"
#include "voxops/ops/points/pulls_impl.h"
#include "voxops/ops/points/sampling_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cuda {
namespace {

using at::Tensor;
using Offsets = std::optional<Tensor>;

template <class Real>
PointBatch<Real> point_batch_of(const Tensor& rows, const Offsets& offsets) {
  return {.data = rows.const_data_ptr<Real>(),
          .columns = static_cast<int>(rows.size(-1)),
          .rows = view_samples(rows, offsets)};
}

Picks picks_in(const Tensor& result, const Offsets& pick_offsets, int samples) {
  return {.rows = result.mutable_data_ptr<int32_t>(),
          .slots = {.offsets = pick_offsets ? pick_offsets->const_data_ptr<int32_t>() : nullptr,
                    .rows = static_cast<int>(result.numel()),
                    .samples = samples}};
}

/// Rounds need a tree and two grid barriers each, which small samples do not repay. The host does
/// not know the sizes of stacked samples, so only a tiny average shows that they are small.
bool suits_one_block(const SampleRows& rows) {
  constexpr int kLargestSample = 2048;
  constexpr int kTinyAverage = 64;
  return rows.most_in_a_sample() <= kLargestSample || rows.rows / rows.samples <= kTinyAverage;
}

Tensor farthest_points(const Tensor& points, const Offsets& offsets, const Offsets& pick_offsets,
                       int64_t count) {
  Context context;
  Tensor result =
      offsets ? allocate({count}, at::kInt) : allocate({points.size(0), count}, at::kInt);
  if (offsets) {
    set_all_bits(context, result.mutable_data_ptr(), count);
  }
  with_real_of(points, [&]<class Real>(Real) {
    const PointBatch<Real> cloud = point_batch_of<Real>(points, offsets);
    if (cloud.rows.samples == 0 || count == 0) {
      return;
    }
    const Picks picks = picks_in(result, pick_offsets, cloud.rows.samples);
    if (suits_one_block(cloud.rows)) {
      launch_block_sampling(context, cloud, picks);
    } else {
      launch_round_sampling(context, cloud, picks);
    }
  });
  return result;
}

Tensor farthest_by_distance(const Tensor& distances, int64_t count) {
  Context context;
  Tensor result = allocate({distances.size(0), count}, at::kInt);
  if (distances.numel() == 0) {
    return result.fill_(-1);
  }
  with_real_of(distances, [&]<class Real>(Real) {
    launch_matrix_sampling(context, point_batch_of<Real>(distances, {}),
                           picks_in(result, {}, rows_of(distances)));
  });
  return result;
}

/// The tensors of a search. It allocates the rows that will be found.
struct SearchTensors {
  Tensor points;
  Tensor queries;
  Offsets point_offsets;
  Offsets query_offsets;
  int64_t k;
  Tensor rows = allocate(shape_per_row(queries, k), at::kInt);

  /// Calls `launch` with them as a Search<float> or a Search<double>, unless there are no queries.
  template <class Launch>
  void run(const Launch& launch) const {
    if (rows.numel() == 0) {
      return;
    }
    with_real_of(points, [&]<class Real>(Real) {
      launch(Search<Real>{.points = point_batch_of<Real>(points, point_offsets),
                          .queries = point_batch_of<Real>(queries, query_offsets),
                          .k = static_cast<int>(k),
                          .rows = rows.mutable_data_ptr<int32_t>()});
    });
  }
};

std::tuple<Tensor, Tensor> nearest_neighbors(const Tensor& points, const Tensor& queries,
                                             const Offsets& point_offsets,
                                             const Offsets& query_offsets, int64_t k) {
  Context context;
  const SearchTensors tensors{points, queries, point_offsets, query_offsets, k};
  const Tensor distances = allocate(tensors.rows.sizes(), points.scalar_type());
  tensors.run([&]<class Real>(const Search<Real>& search) {
    launch_nearest_neighbors(context, search, distances.mutable_data_ptr<Real>());
  });
  return {tensors.rows, distances};
}

Tensor ball_query(const Tensor& points, const Tensor& queries, const Offsets& point_offsets,
                  const Offsets& query_offsets, double min_radius, double radius, int64_t k) {
  Context context;
  const SearchTensors tensors{points, queries, point_offsets, query_offsets, k};
  tensors.run([&]<class Real>(const Search<Real>& search) {
    launch_ball_query(context, search, points::Shell<Real>::of(min_radius, radius));
  });
  return tensors.rows;
}

std::tuple<Tensor, Tensor> neighbor_pulls(const Tensor& grad, const Tensor& points,
                                          const Tensor& queries, const Tensor& rows) {
  Context context;
  const Tensor pulls = allocate({rows.numel(), points.size(-1)}, points.scalar_type());
  const Tensor sources = allocate({rows.numel()}, at::kInt);
  // The rows of stacked clouds already count through all samples, as those of one sample do.
  const auto as_batch = [](const Tensor& cloud) {
    return cloud.dim() == 2 ? cloud.unsqueeze(0) : cloud;
  };
  with_real_of(points, [&]<class Real>(Real) {
    launch_neighbor_pulls<Real>(context, {.points = point_batch_of<Real>(as_batch(points), {}),
                                          .queries = point_batch_of<Real>(as_batch(queries), {}),
                                          .k = static_cast<int>(rows.size(-1)),
                                          .rows = rows.const_data_ptr<int32_t>(),
                                          .grad = grad.const_data_ptr<Real>(),
                                          .pulls = pulls.mutable_data_ptr<Real>(),
                                          .sources = sources.mutable_data_ptr<int32_t>()});
  });
  return {pulls, sources};
}

Tensor voxel_query(const Tensor& points, const Tensor& queries, const Tensor& table,
                   const Tensor& cells, at::IntArrayRef reach, double radius, int64_t k) {
  Context context;
  // From any int32 cell, a reach of this length covers the whole table.
  const auto capped = [](int64_t steps) { return std::min<int64_t>(steps, UINT32_MAX); };
  const VoxelWindows windows{
      .table = table.const_data_ptr<int32_t>(),
      .table_shape = {table.size(0), table.size(1), table.size(2), table.size(3)},
      .cells = cells.const_data_ptr<int32_t>(),
      .reach = {capped(reach[0]), capped(reach[1]), capped(reach[2])}};
  const SearchTensors tensors{points, queries, {}, {}, k};
  tensors.run([&]<class Real>(const Search<Real>& search) {
    launch_voxel_query(context, search, windows, static_cast<Real>(radius));
  });
  return tensors.rows;
}

}  // namespace

REGISTER_DEVICE_IMPL(farthest_points_impl, CUDA, farthest_points);
REGISTER_DEVICE_IMPL(farthest_by_distance_impl, CUDA, farthest_by_distance);
REGISTER_DEVICE_IMPL(nearest_neighbors_impl, CUDA, nearest_neighbors);
REGISTER_DEVICE_IMPL(neighbor_pulls_impl, CUDA, neighbor_pulls);
REGISTER_DEVICE_IMPL(ball_query_impl, CUDA, ball_query);
REGISTER_DEVICE_IMPL(voxel_query_impl, CUDA, voxel_query);

}  // namespace voxops::cuda
