// Each sample is a task, since a pick depends on all before it. A lone sample's tree, and its first
// picks, are the work of all threads.

#include <algorithm>
#include <cmath>
#include <vector>

#include "points/batch_view.h"
#include "points/tree_sampler.h"
#include "support/memory.h"
#include "support/parallel.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/points/sampling_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::cpu {
namespace {

using at::Tensor;

/// Writes `count` picks, with `first_row` as the number of the cloud's first point.
template <class Real>
void sample_cloud(const CloudView<Real>& cloud, int first_row, int32_t* picks, int count) {
  constexpr int kLeafSize = 256;
  // Sorting a point costs about as much as comparing it with so many picks. For fewer, one leaf
  // takes the whole cloud as it is.
  constexpr int kPicksWorthSorting = 32;
  constexpr int kPointsWorthSorting = 1024;
  if (count == 0) {
    return;
  }
  const bool needs_tree = count > kPicksWorthSorting && cloud.size > kPointsWorthSorting;
  TreeSampler<Real> sampler(cloud, needs_tree ? kLeafSize : cloud.size);
  for (int step = 0; step < count; ++step) {
    const auto [distance, row] = sampler.farthest();
    if (distance <= 0) {
      std::fill(picks + step, picks + count, step == 0 ? -1 : picks[0]);
      return;
    }
    picks[step] = first_row + row;
    sampler.add_pick(cloud.position(row));
  }
}

/// Calls body(sample) for each of `samples`, which take about so many `nanoseconds` in all.
template <class Body>
void for_each_sampled_cloud(int samples, double nanoseconds, const Body& body) {
  with_team_for(nanoseconds, [&] {
    Chunks(samples, static_cast<int64_t>(nanoseconds / std::max(samples, 1)))
        .for_each([&](Chunk chunk) {
          for (int sample = chunk.begin; sample < chunk.end; ++sample) {
            body(sample);
          }
        });
  });
}

Tensor farthest_points(const Tensor& points, const std::optional<Tensor>& offsets,
                       const std::optional<Tensor>& pick_offsets, int64_t count) {
  const SampleRows rows = view_samples(points, offsets);
  Tensor result = offsets ? allocate({count}, at::kInt) : allocate({rows.samples, count}, at::kInt);
  int32_t* picks = result.mutable_data_ptr<int32_t>();
  const DisjointSamples clouds(rows);
  const DisjointSamples slots(
      {.offsets = pick_offsets ? pick_offsets->const_data_ptr<int32_t>() : nullptr,
       .rows = static_cast<int>(result.numel()),
       .samples = rows.samples});
  slots.fill_outside(picks, 1, -1);
  with_real_of(points, [&]<class Real>(Real) {
    const CloudView<Real> all = view_cloud<Real>(points);
    const double nanoseconds = 20.0 * rows.rows + 300.0 * static_cast<double>(result.numel());
    for_each_sampled_cloud(rows.samples, nanoseconds, [&](int sample) {
      sample_cloud(all.part(clouds[sample]), offsets ? clouds[sample].begin : 0,
                   picks + slots[sample].begin, slots[sample].size());
    });
  });
  return result;
}

template <class Real>
void sample_matrix(const Real* matrix, int size, int32_t* picks, int64_t count) {
  std::vector<Real> nearest(size);
  for (int64_t point = 0; point < size; ++point) {
    nearest[point] = std::isnan(matrix[point * size + point]) ? -1 : points::kInfinite<Real>;
  }
  const auto first = std::ranges::find(nearest, points::kInfinite<Real>);
  std::fill_n(picks, count,
              first == nearest.end() ? -1 : static_cast<int>(first - nearest.begin()));
  for (int64_t step = 1; step < count && picks[0] >= 0; ++step) {
    const Real* row = matrix + int64_t{picks[step - 1]} * size;
    const RankedRow<Real> farthest = lower_and_find_farthest(
        nearest.data(), size, [row](int i) { return row[i] <= 0 ? 0 : row[i]; },
        [](int i) { return i; });
    if (farthest.score == 0) {
      return;
    }
    picks[step] = farthest.row;
  }
}

Tensor farthest_by_distance(const Tensor& distances, int64_t count) {
  const auto samples = static_cast<int>(distances.size(0));
  const auto size = static_cast<int>(distances.size(1));
  Tensor result = allocate({samples, count}, at::kInt);
  int32_t* picks = result.mutable_data_ptr<int32_t>();
  with_real_of(distances, [&]<class Real>(Real) {
    const Real* matrices = distances.const_data_ptr<Real>();
    const double nanoseconds = 0.5 * size * static_cast<double>(result.numel());
    for_each_sampled_cloud(samples, nanoseconds, [&](int64_t sample) {
      vectorized([&] {
        sample_matrix(matrices + sample * size * size, size, picks + sample * count, count);
      });
    });
  });
  return result;
}

}  // namespace

REGISTER_DEVICE_IMPL(farthest_points_impl, CPU, farthest_points);
REGISTER_DEVICE_IMPL(farthest_by_distance_impl, CPU, farthest_by_distance);

}  // namespace voxops::cpu
