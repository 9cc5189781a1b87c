#include "voxops/ops/points/sampling.h"

#include <ATen/ops/arange.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/checked_batch.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/points/sampling_impl.h"

namespace voxops::points {
namespace {

using at::Tensor;

/// Checks and returns the number of picks that each of `samples` samples gets.
int64_t checked_count(const char* op, const c10::SymInt& given, int64_t samples) {
  const int64_t count = given.expect_int();
  const int64_t most = detail::most_rows_for_each(samples);
  TORCH_CHECK(count >= 0 && count <= most, op, ": count must be from 0 to ", most, " for ", samples,
              " sample(s), got ", count);
  return count;
}

/// The same for a dense batch [B, N, ...], which must have points to pick.
int64_t checked_dense_count(const char* op, const char* name, const Tensor& batch,
                            const c10::SymInt& given) {
  const int64_t count = checked_count(op, given, batch.size(0));
  TORCH_CHECK(count == 0 || batch.size(1) > 0, op, ": ", name, " must not be empty for a count of ",
              count);
  return count;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
Tensor farthest_points_kernel(const Tensor& points, c10::SymInt count,
                              const std::optional<Tensor>& offsets,
                              const std::optional<Tensor>& pick_offsets) {
  constexpr const char* kOp = "farthest_points";
  detail::check_batch_rows(kOp, "points", points, 1, 3);
  const detail::CheckedBatch cloud =
      detail::checked_batch(kOp, {"points", points, "offsets", offsets},
                            c10::promoteTypes(points.scalar_type(), at::kFloat));
  if (!cloud.offsets) {
    TORCH_CHECK(!pick_offsets, kOp, ": pick_offsets must be given together with offsets");
    const Tensor picks = farthest_points_impl(
        cloud.rows, {}, {}, checked_dense_count(kOp, "points", cloud.rows, count));
    return points.dim() == 2 ? picks.squeeze(0) : picks;
  }
  if (pick_offsets) {
    const Argument starts(kOp, "offsets", *cloud.offsets);
    Argument(kOp, "pick_offsets", *pick_offsets)
        .dims(1)
        .dtype(at::kInt)
        .same_rows(starts)
        .same_device(starts);
    return farthest_points_impl(cloud.rows, cloud.offsets, pick_offsets->contiguous(),
                                checked_count(kOp, count, 1));
  }
  const int64_t samples = cloud.offsets->size(0) - 1;
  const int64_t each = checked_count(kOp, count, samples);
  if (each == 0) {
    return cloud.offsets->new_empty({samples, 0});
  }
  const Tensor equal_shares = at::arange(0, samples * each + 1, each, cloud.offsets->options());
  return farthest_points_impl(cloud.rows, cloud.offsets, equal_shares, samples * each)
      .view({samples, each});
}
using FarthestPoints = detail::Operator<"farthest_points", farthest_points_kernel>;

Tensor farthest_by_distance_kernel(const Tensor& distances, c10::SymInt count) {
  constexpr const char* kOp = "farthest_points_by_distance";
  Argument(kOp, "distances", distances).floating();
  const bool is_single = distances.dim() == 2;
  TORCH_CHECK((is_single || distances.dim() == 3) && distances.size(-1) == distances.size(-2), kOp,
              ": distances must have shape [rows, rows] or [batch, rows, rows], got ",
              distances.sizes());
  detail::check_batch_rows(kOp, "distances", distances, 0, kMaxRows);
  const Tensor batch = is_single ? distances.unsqueeze(0) : distances;
  const int64_t each = checked_dense_count(kOp, "distances", batch, count);
  const Tensor picks = farthest_by_distance_impl(widened(batch).contiguous(), each);
  return is_single ? picks.squeeze(0) : picks;
}
using FarthestByDistance =
    detail::Operator<"farthest_points_by_distance", farthest_by_distance_kernel>;
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace
}  // namespace voxops::points

namespace voxops {

at::Tensor farthest_points(const at::Tensor& points, int64_t count,
                           const SamplingOffsets& offsets) {
  return points::FarthestPoints::call(points, count, offsets.points, offsets.picks);
}

at::Tensor farthest_points_by_distance(const at::Tensor& distances, int64_t count) {
  return points::FarthestByDistance::call(distances, count);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.points");
  points::FarthestPoints::define(library, {"(Tensor points, SymInt count, Tensor? offsets=None,"
                                           " Tensor? pick_offsets=None) -> Tensor"});
  points::FarthestByDistance::define(library, {"(Tensor distances, SymInt count) -> Tensor"});
}

}  // namespace voxops
