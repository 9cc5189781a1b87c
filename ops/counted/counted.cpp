// The operators of counted_impl.h. Only voxops.capture calls them.

#include <ATen/OpMathType.h>

#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/convolution/convolution_impl.h"
#include "voxops/ops/convolution/parameters.h"
#include "voxops/ops/coordinates/kernel_arguments.h"
#include "voxops/ops/coordinates/plan.h"
#include "voxops/ops/counted/counted_impl.h"
#include "voxops/ops/voxelize/checked_cloud.h"
#include "voxops/ops/voxelize/voxelize_impl.h"

namespace voxops {
namespace {

using at::Tensor;
using c10::SymInt;
using OptionalTensor = std::optional<Tensor>;
using FiveTensors = std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor>;

constexpr const char* kCapture = "capture";

Tensor checked_count(const char* name, const Tensor& count) {
  Argument(kCapture, name, count).shape({}).dtype(at::kInt);
  return count;
}

int64_t checked_capacity(const SymInt& capacity) {
  const int64_t rows = detail::row_count(kCapture, "capacity", capacity);
  TORCH_CHECK(rows >= 1, kCapture, ": capacity must be positive, got ", rows);
  return rows;
}

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.

std::tuple<Tensor, Tensor, Tensor, Tensor> counted_distinct_kernel(const Tensor& rows,
                                                                   const Tensor& count,
                                                                   at::OptionalIntArrayRef stride,
                                                                   SymInt capacity) {
  Argument(kCapture, "rows", rows).dims(2).columns(1).index();
  if (stride) {
    detail::check_cell_stride(*stride, detail::int32_rows(kCapture, "rows", rows));
  }
  return counted_distinct_impl(rows.contiguous(), checked_count("count", count),
                               stride.value_or(at::IntArrayRef()), checked_capacity(capacity));
}
using CountedDistinct = detail::Operator<"_counted_distinct", counted_distinct_kernel>;

std::tuple<Tensor, Tensor, Tensor> counted_expand_kernel(const Tensor& coords, const Tensor& count,
                                                         at::IntArrayRef offsets,
                                                         at::IntArrayRef grid,
                                                         at::OptionalIntArrayRef extent,
                                                         bool with_table, SymInt capacity) {
  const auto [seeds, moves, steps, volume] =
      detail::checked_expansion(coords, offsets, grid, extent);
  const auto [rows, table, tally] = counted_expand_impl(seeds, checked_count("count", count), moves,
                                                        steps, extent.value_or(at::IntArrayRef()),
                                                        with_table, checked_capacity(capacity));
  return {rows, with_table ? table : rows.new_empty({0, volume}), tally};
}
using CountedExpand = detail::Operator<"_counted_expand", counted_expand_kernel>;

Tensor counted_search_plan_kernel(const Tensor& coords, const Tensor& count) {
  const Tensor rows = detail::int32_rows(kCapture, "coords", coords);
  return detail::plan_handle(counted_search_plan_impl, rows,
                             counted_search_plan_impl(rows, checked_count("count", count)));
}
using CountedSearchPlan = detail::Operator<"_counted_search_plan", counted_search_plan_kernel>;

Tensor counted_search_kernel(const Tensor& coords, const Tensor& count, const OptionalTensor& plan,
                             const Tensor& queries, const Tensor& query_count,
                             at::IntArrayRef offsets) {
  const auto [rows, centres, moves] = detail::checked_table_search(coords, queries, offsets);
  return counted_search_impl(
      rows, count,
      detail::open_plan(plan, counted_search_plan_impl, rows, checked_count("count", count)),
      centres, checked_count("query_count", query_count), moves);
}
using CountedSearch = detail::Operator<"_counted_search", counted_search_kernel>;

FiveTensors counted_group_points_kernel(const Tensor& coords, SymInt capacity) {
  Argument(kCapture, "coords", coords).dims(2).columns(1, kMaxColumns).index();
  return counted_group_points_impl(coords.contiguous(), checked_capacity(capacity));
}
using CountedGroupPoints = detail::Operator<"_counted_group_points", counted_group_points_kernel>;

/// `sample_starts` says where each sample but the first starts. Kernels trust offsets to ascend
/// from 0 to the number of points, so they are made to.
FiveTensors counted_hard_voxelize_kernel(const Tensor& points, at::ArrayRef<double> voxel_size,
                                         at::ArrayRef<double> point_range, int64_t max_points,
                                         std::optional<int64_t> max_voxels,
                                         const OptionalTensor& sample_starts, SymInt capacity) {
  const detail::CheckedCloud cloud("hard_voxelize", points, voxel_size, point_range);
  const detail::VoxelLimits limits(max_points, max_voxels);
  const int64_t voxel_rows = checked_capacity(capacity);
  check_slot_count(voxel_rows, limits.points);
  OptionalTensor offsets;
  if (sample_starts) {
    Argument(kCapture, "sample_starts", *sample_starts).dims(1).dtype(at::kInt);
    offsets = sample_starts->new_full({sample_starts->size(0) + 2}, points.size(0), at::kLong);
    offsets->narrow(0, 0, 1).zero_();
    offsets->slice(0, 1, -1).copy_(std::get<0>(sample_starts->clamp(0, points.size(0)).cummax(0)));
  }
  const auto [voxels, coords, counts, point_to_slot, tally] = counted_hard_voxelize_impl(
      cloud.positions(), offsets, cloud.grid(), limits.points, limits.voxels, voxel_rows);
  return {cloud.with_own_points(voxels, point_to_slot), coords, counts, point_to_slot, tally};
}
using CountedHardVoxelize =
    detail::Operator<"_counted_hard_voxelize", counted_hard_voxelize_kernel>;

Tensor packed_weight_kernel(const Tensor& weight, int64_t groups, SymInt usual_rows) {
  const Tensor matrices = detail::grouped_weight(kCapture, weight, groups);
  const int64_t rows = detail::row_count(kCapture, "usual_rows", usual_rows);
  return detail::plan_handle(packed_weight_impl, matrices, packed_weight_impl(matrices, rows));
}
using PackedWeight = detail::Operator<"_packed_weight", packed_weight_kernel>;

/// Whether the matrix is a range of the columns of a contiguous one.
bool has_whole_rows(const Tensor& matrix) {
  return matrix.is_contiguous() || (matrix.stride(1) == 1 && matrix.stride(0) >= matrix.size(1) &&
                                    matrix.stride(0) <= kMaxChannels);
}

void counted_convolve_kernel(const Tensor& features, const Tensor& weight, int64_t groups,
                             const OptionalTensor& packed, const Tensor& neighbors,
                             const OptionalTensor& plan, const Tensor& count,
                             const OptionalTensor& scale, const OptionalTensor& shift,
                             const OptionalTensor& residual, bool relu, SymInt usual_rows,
                             bool reuses_table, const Tensor& output) {
  const Tensor matrices =
      detail::checked_matrices(features, weight, groups, /*bias=*/{}, residual, neighbors);
  Argument(kCapture, "output", output)
      .shape({neighbors.size(0), weight.size(2)})
      .dtype(weight.scalar_type());
  if (scale || shift) {
    for (const auto& [name, vector] : {std::pair("scale", scale), std::pair("shift", shift)}) {
      Argument(kCapture, name, vector.value_or(Tensor()))
          .shape({weight.size(2)})
          .dtype(at::toOpMathType(weight.scalar_type()));
    }
  }
  const Tensor table = neighbors.contiguous();
  // Whatever is made here is not yet complete when the kernel before ends.
  const bool is_ready = plan && detail::is_plan_for(*plan, convolution_plan_impl, table) &&
                        packed && detail::is_plan_for(*packed, packed_weight_impl, matrices);
  const ConvolutionHints hints{.usual_rows = detail::row_count(kCapture, "usual_rows", usual_rows),
                               .reuses_table = reuses_table && is_ready};
  const Tensor target = has_whole_rows(output) ? output : output.contiguous();
  counted_convolution_impl(
      has_whole_rows(features) ? features : features.contiguous(), matrices,
      detail::open_plan(packed, packed_weight_impl, matrices, hints.usual_rows), table,
      detail::open_plan(plan, convolution_plan_impl, table, features.size(0)),
      checked_count("count", count), detail::contiguous(scale), detail::contiguous(shift),
      detail::contiguous(residual), relu, hints, target);
  if (!target.is_same(output)) {
    output.copy_(target);
  }
}
using CountedConvolve = detail::Operator<"_counted_convolve", counted_convolve_kernel>;

// NOLINTEND(performance-unnecessary-value-param)

}  // namespace

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.counted");
  CountedDistinct::define(library,
                          {"(Tensor rows, Tensor count, int[]? stride, SymInt capacity)"
                           " -> (Tensor distinct, Tensor index, Tensor inverse, Tensor tally)"});
  CountedExpand::define(library, {"(Tensor coords, Tensor count, int[] offsets, int[] grid,"
                                  " int[]? extent, bool with_table, SymInt capacity)"
                                  " -> (Tensor rows, Tensor table, Tensor tally)"});
  CountedSearchPlan::define(library, {"(Tensor coords, Tensor count) -> Tensor"});
  CountedSearch::define(library, {"(Tensor coords, Tensor count, Tensor? plan, Tensor queries,"
                                  " Tensor query_count, int[] offsets) -> Tensor"});
  CountedGroupPoints::define(library, {"(Tensor coords, SymInt capacity) -> (Tensor voxel_coords,"
                                       " Tensor point_to_voxel, Tensor order, Tensor offsets,"
                                       " Tensor tally)"});
  CountedHardVoxelize::define(
      library, {"(Tensor points, float[] voxel_size, float[] point_range, int max_points,"
                " int? max_voxels, Tensor? sample_starts, SymInt capacity) -> (Tensor voxels,"
                " Tensor coords, Tensor counts, Tensor point_to_slot, Tensor tally)"});
  PackedWeight::define(library, {"(Tensor weight, int groups, SymInt usual_rows) -> Tensor"});
  CountedConvolve::define(
      library, {"(Tensor features, Tensor weight, int groups, Tensor? packed, Tensor neighbors,"
                " Tensor? plan, Tensor count, Tensor? scale, Tensor? shift, Tensor? residual,"
                " bool relu, SymInt usual_rows, bool reuses_table, Tensor(a!) output) -> ()"});
}

}  // namespace voxops
