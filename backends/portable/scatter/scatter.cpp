#include <ATen/ops/arange.h>
#include <ATen/ops/where.h>

#include "support/maximum.h"
#include "support/sorted_rows.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/scatter/scatter_impl.h"
#include "voxops/registry/registration.h"

namespace voxops::portable {
namespace {

using at::Tensor;

/// [M, C]: the sum or the maximum of each run of `terms`, which are in the runs' sorted order.
///
/// index_add_ would use atomics on a GPU, and its sums would not repeat. Here each round combines
/// the terms of a run in pairs, so the order is fixed and the longest run takes log2 rounds.
Tensor reduce_runs(Tensor terms, const Runs& runs, reduce_t reduce) {
  Tensor place = runs.place;
  while (terms.size(0) > runs.lengths.size(0)) {
    const Tensor lefts = where_true(place.bitwise_and(1).eq(0));
    const Tensor rights = lefts.add(1).clamp_max(terms.size(0) - 1);
    const Tensor is_pair = place.index_select(0, rights).bitwise_and(1).eq(1).unsqueeze(1);
    const Tensor left = terms.index_select(0, lefts);
    const Tensor right = terms.index_select(0, rights);
    terms = reduce == MAX ? at::where(beats_each(right, left).logical_and(is_pair), right, left)
                          : at::where(is_pair, left.add(right), left);
    place = place.index_select(0, lefts).div(2, "floor");
  }
  return terms;
}

std::vector<Tensor> point_to_voxel_forward(const Tensor& feats, const Tensor& coors,
                                           reduce_t reduce) {
  const Tensor valid = where_true(coors.ge(0).all(1));
  const Tensor cells = coors.index_select(0, valid);
  const Runs runs = runs_of_equal_rows(cells);
  const Tensor rows = valid.index_select(0, runs.order);

  Tensor reduced = reduce_runs(widened(feats.index_select(0, rows)), runs, reduce);
  if (reduce == MEAN) {
    reduced = reduced.div(runs.lengths.unsqueeze(1));
  }
  const Tensor point_to_voxel =
      rows.new_full({coors.size(0)}, -1).index_copy_(0, rows, runs.run_at);
  return {reduced.to(feats.scalar_type()), cells.index_select(0, runs.firsts),
          point_to_voxel.to(at::kInt), runs.lengths.to(at::kInt)};
}

/// bool [N, C]: whether a point is the lowest row that attains its voxel's maximum.
Tensor is_winner(const Tensor& feats, const Tensor& maxima, const Tensor& point_to_voxel) {
  const int64_t points = feats.size(0);
  const Tensor attains = feats.eq(gather_rows(maxima, point_to_voxel, 0)).logical_or(feats.isnan());
  const Tensor rows = at::arange(points, point_to_voxel.options()).unsqueeze(1);
  const Tensor voxels = gaps_to_end(point_to_voxel, maxima.size(0));
  // Atomics are harmless here, since a minimum of integers does not depend on their order.
  const Tensor lowest = rows.new_full({maxima.size(0) + 1, feats.size(1)}, points)
                            .scatter_reduce_(0, voxels.unsqueeze(1).expand_as(feats),
                                             rows.where(attains, points), "amin");
  return lowest.index_select(0, voxels).eq(rows);
}

void point_to_voxel_backward(Tensor& grad_feats, const Tensor& grad_reduced_feats,
                             const Tensor& feats, const Tensor& reduced_feats,
                             const Tensor& coors_idx, const Tensor& reduce_count, reduce_t reduce) {
  const Tensor shares = reduce == MEAN ? widened(grad_reduced_feats).div(reduce_count.unsqueeze(1))
                                       : grad_reduced_feats;
  const Tensor spread = gather_rows(shares, coors_idx, 0);
  grad_feats.copy_(reduce == MAX ? spread.where(is_winner(feats, reduced_feats, coors_idx), 0)
                                 : spread);
}

}  // namespace

REGISTER_PORTABLE_IMPL(dynamic_point_to_voxel_forward_impl, point_to_voxel_forward);
REGISTER_PORTABLE_IMPL(dynamic_point_to_voxel_backward_impl, point_to_voxel_backward);

}  // namespace voxops::portable
