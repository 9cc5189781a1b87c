// The defaults keep, for each point, its distance to the nearest pick. That starts at infinity, and
// is -1 for a point that takes no part. Torch's maximum names the first place that attains it.

#include "voxops/ops/points/sampling_impl.h"

#include <ATen/ops/isfinite.h>
#include <ATen/ops/max.h>

#include "voxops/ops/common/pair_chunks.h"
#include "voxops/ops/points/distance_tensors.h"

namespace voxops::points {
namespace {

using at::Tensor;

/// The distances before the first pick, in the dtype of `like`.
Tensor unreached(const Tensor& takes_part, const Tensor& like) {
  return like.new_full(takes_part.sizes(), -1).masked_fill_(takes_part, kInfinite<double>);
}

/// `nearest` with the `distances` that are smaller, which a NaN is not.
Tensor lowered_to(const Tensor& nearest, const Tensor& distances) {
  return distances.where(distances.lt(nearest), nearest);
}

/// int32 [B, count], from `nearest` [B, N] and a function that gives the distances [B, N] from
/// int64 [B, 1] picks.
template <class DistancesFrom>
Tensor pick_in_all_samples(Tensor nearest, int64_t count, const DistancesFrom& distances_from) {
  const Tensor picks = nearest.new_full({nearest.size(0), count}, -1, at::kInt);
  for (int64_t step = 0; step < count && nearest.numel() > 0; ++step) {
    const auto [largest, pick] = at::max(nearest, 1, /*keepdim=*/true);
    picks.narrow(1, step, 1).copy_(pick.masked_fill(largest.lt(0), -1));
    nearest = lowered_to(nearest, distances_from(pick));
  }
  return picks;
}

/// [B, 1, C]: the rows of `batch` [B, N, C] at `picks` [B, 1].
Tensor picked_rows(const Tensor& batch, const Tensor& picks) {
  return batch.gather(1, picks.unsqueeze(2).expand({-1, 1, batch.size(2)}));
}

/// The host does not know how many picks each sample gets, so a step makes one pick in all.
Tensor pick_in_turn(const Tensor& points, Tensor nearest, const Tensor& offsets,
                    const Tensor& pick_offsets, int64_t count) {
  const Tensor point_samples = detail::samples_of_rows(points.size(0), offsets, -1);
  const Tensor pick_samples = detail::samples_of_rows(count, pick_offsets, -2);
  const Tensor picks = offsets.new_full({count}, -1);
  for (int64_t step = 0; step < count && points.size(0) > 0; ++step) {
    const Tensor is_elsewhere = point_samples.ne(pick_samples.narrow(0, step, 1));
    const auto [largest, pick] =
        at::max(nearest.masked_fill(is_elsewhere, -1), 0, /*keepdim=*/true);
    picks.narrow(0, step, 1).copy_(pick.masked_fill(largest.lt(0), -1));
    const Tensor distances = squared_distances(points, points.index_select(0, pick));
    nearest = lowered_to(nearest, distances.masked_fill_(is_elsewhere, kInfinite<double>));
  }
  return picks;
}

Tensor default_farthest_points(const Tensor& points, const std::optional<Tensor>& offsets,
                               const std::optional<Tensor>& pick_offsets, int64_t count) {
  const Tensor nearest = unreached(at::isfinite(points).all(-1), points);
  if (offsets && pick_offsets) {
    return pick_in_turn(points, nearest, *offsets, *pick_offsets, count);
  }
  return pick_in_all_samples(nearest, count, [&](const Tensor& picks) {
    return squared_distances(points, picked_rows(points, picks));
  });
}

Tensor default_farthest_by_distance(const Tensor& distances, int64_t count) {
  const Tensor takes_part = distances.diagonal(0, 1, 2).isnan().logical_not();
  return pick_in_all_samples(unreached(takes_part, distances), count, [&](const Tensor& picks) {
    const Tensor row = picked_rows(distances, picks).squeeze(1);
    return row.masked_fill(row.lt(0), 0);
  });
}

}  // namespace
}  // namespace voxops::points

namespace voxops {

VOXOPS_DEFINE_IMPL(farthest_points_impl, points::default_farthest_points);
VOXOPS_DEFINE_IMPL(farthest_by_distance_impl, points::default_farthest_by_distance);

}  // namespace voxops
