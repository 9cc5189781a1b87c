#include "voxops/ops/counted/counted_impl.h"

#include <ATen/ops/tensor.h>

#include <algorithm>

#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/coordinates/coordinate_tensors.h"
#include "voxops/ops/coordinates/coordinates_impl.h"
#include "voxops/ops/quantize/quantize_impl.h"
#include "voxops/ops/scatter/grouping_impl.h"
#include "voxops/ops/voxelize/voxelize_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;

Tensor live_rows_of(const Tensor& rows, const Tensor& count) {
  return rows.narrow(0, 0, std::clamp<int64_t>(count.item<int32_t>(), 0, rows.size(0)));
}

/// The first `capacity` of the rows, and after them rows of `fill`.
Tensor padded_to(int64_t capacity, const Tensor& rows, const at::Scalar& fill = 0) {
  std::vector<int64_t> shape = rows.sizes().vec();
  shape[0] = capacity;
  const int64_t kept = std::min(rows.size(0), capacity);
  Tensor padded = rows.new_full(shape, fill);
  padded.narrow(0, 0, kept).copy_(rows.narrow(0, 0, kept));
  return padded;
}

Tensor tally_of(const Tensor& found, bool failed = false) {
  return at::tensor({static_cast<int32_t>(found.size(0)), static_cast<int32_t>(failed)})
      .to(found.device());
}

std::tuple<Tensor, Tensor, Tensor, Tensor> default_counted_distinct(const Tensor& rows,
                                                                    const Tensor& count,
                                                                    at::IntArrayRef stride,
                                                                    int64_t capacity) {
  Tensor live = live_rows_of(rows, count);
  bool failed = false;
  if (!stride.empty()) {
    const Tensor floored = detail::floored_axes(live, stride);
    failed = detail::leaves_int32(floored);
    live = live.clone();
    live.slice(1, 1).copy_(floored);
  }
  const auto [index, inverse] = unique_rows_impl(live);
  return {padded_to(capacity, live.index_select(0, index)), padded_to(capacity, index),
          padded_to(rows.size(0), inverse.clamp_max(capacity - 1)), tally_of(index, failed)};
}

/// Whether expand_impl would throw: a sum lies on the grid, but outside int32.
bool expansion_overflows(const Tensor& coords, at::ArrayRef<int32_t> offsets,
                         at::IntArrayRef grid) {
  const Tensor moves = at::tensor(offsets).to(coords.device()).view({-1, std::ssize(grid)});
  const Tensor steps = at::tensor(grid).to(coords.device());
  const Tensor axes = coords.slice(1, 1).to(at::kLong);
  const Tensor near_an_end = axes.abs().add(moves.abs().amax(0)).gt(INT32_MAX).any(1);
  const Tensor sums = axes.index_select(0, near_an_end.nonzero().flatten()).unsqueeze(1).add(moves);
  return detail::leaves_int32(sums.mul(sums.remainder(steps).eq(0).all(2, /*keepdim=*/true)));
}

std::tuple<Tensor, Tensor, Tensor> default_counted_expand(const Tensor& coords, const Tensor& count,
                                                          at::ArrayRef<int32_t> offsets,
                                                          at::IntArrayRef grid,
                                                          at::IntArrayRef extent, bool with_table,
                                                          int64_t capacity) {
  const Tensor live = live_rows_of(coords, count);
  const bool failed = extent.empty() && expansion_overflows(live, offsets, grid);
  const auto [rows, table] =
      expand_impl(failed ? live.narrow(0, 0, 0) : live, offsets, grid, extent, with_table);
  return {padded_to(capacity, rows), with_table ? padded_to(capacity, table, -1) : Tensor(),
          tally_of(rows, failed)};
}

std::vector<Tensor> no_counted_plan(const Tensor& /*coords*/, const Tensor& /*count*/) {
  return {};
}

Tensor default_counted_search(const Tensor& coords, const Tensor& count, at::TensorList /*plan*/,
                              const Tensor& queries, const Tensor& query_count,
                              at::ArrayRef<int32_t> offsets) {
  const Tensor live = live_rows_of(coords, count);
  const Tensor table = neighbor_search_impl(live, search_plan_impl(live),
                                            live_rows_of(queries, query_count), offsets);
  return padded_to(queries.size(0), table, -1);
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> default_counted_group_points(
    const Tensor& coords, int64_t capacity) {
  const auto [voxels, point_to_voxel, order, offsets] = group_points_impl(coords);
  return {padded_to(capacity, voxels), point_to_voxel, order,
          padded_to(capacity + 1, offsets, offsets[-1].item()), tally_of(voxels)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> default_counted_hard_voxelize(
    const Tensor& points, const OptionalTensor& sample_offsets, const VoxelGrid& grid,
    int max_points, int max_voxels, int64_t capacity) {
  const auto [voxels, coords, counts, point_to_slot] =
      hard_voxelize_batch_impl(points, sample_offsets, grid, max_points, max_voxels);
  return {padded_to(capacity, voxels), padded_to(capacity, coords), padded_to(capacity, counts),
          point_to_slot, tally_of(coords)};
}

std::vector<Tensor> no_packed_weight(const Tensor& /*weight*/, int64_t /*usual_rows*/) {
  return {};
}

/// A backend's plan holds for the whole table, so the padding is computed and then left behind.
void default_counted_convolution(const Tensor& features, const Tensor& weight,
                                 at::TensorList /*packed*/, const Tensor& neighbors,
                                 at::TensorList plan, const Tensor& count,
                                 const OptionalTensor& scale, const OptionalTensor& shift,
                                 const OptionalTensor& residual, bool relu,
                                 ConvolutionHints /*hints*/, const Tensor& output) {
  const Tensor inputs = features.contiguous();
  const Tensor rows =
      scale ? convolution_normalized_impl(inputs, weight, neighbors, plan, /*bias=*/{},
                                          /*mean=*/scale->new_zeros(scale->sizes()),
                                          /*variance=*/scale->new_ones(scale->sizes()), scale,
                                          shift, /*eps=*/0, residual, relu)
            : convolution_forward_impl(inputs, weight, neighbors, plan, {}, residual, relu);
  const Tensor live = live_rows_of(rows, count);
  output.narrow(0, 0, live.size(0)).copy_(live);
}

}  // namespace

VOXOPS_DEFINE_IMPL(counted_distinct_impl, default_counted_distinct);
VOXOPS_DEFINE_IMPL(counted_expand_impl, default_counted_expand);
VOXOPS_DEFINE_IMPL(counted_search_plan_impl, no_counted_plan);
VOXOPS_DEFINE_IMPL(counted_search_impl, default_counted_search);
VOXOPS_DEFINE_IMPL(counted_group_points_impl, default_counted_group_points);
VOXOPS_DEFINE_IMPL(counted_hard_voxelize_impl, default_counted_hard_voxelize);
VOXOPS_DEFINE_IMPL(packed_weight_impl, no_packed_weight);
VOXOPS_DEFINE_IMPL(counted_convolution_impl, default_counted_convolution);

}  // namespace voxops
