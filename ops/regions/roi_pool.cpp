// Both poolings first find which rows go where, from positions alone. The features are then
// gathered, and every sum over them is one of the scatter family's, which repeat bit for bit.

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/reduction.h"
#include "voxops/ops/regions/checked_scene.h"
#include "voxops/ops/regions/regions.h"
#include "voxops/ops/regions/regions_impl.h"
#include "voxops/ops/scatter/scatter.h"

namespace voxops::regions {
namespace {

using at::Tensor;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kRoiAware = "roi_aware_pool";
constexpr const char* kRoiPoint = "roi_point_pool";

/// The grouping that sends row i to group `index[i]` of `groups`, which have no coordinates.
Grouping group_into(const Tensor& index, const c10::SymInt& groups, bool crowded) {
  return detail::group_by_index(index.new_empty_symint({groups, 0}), index, crowded);
}

/// Unlike spread(), this gather needs no grouping, and sorts only once a gradient is asked for.
Tensor take_rows_kernel(const Tensor& features, const Tensor& rows) {
  Argument("take_rows", "features", features).dims(2).floating();
  Argument("take_rows", "rows", rows).dims(1).dtype(at::kInt);
  return take_rows_impl(features.contiguous(), rows.contiguous());
}
using TakeRows = detail::Operator<"_take_rows", take_rows_kernel>;

struct TakeRowsGradient : torch::autograd::Function<TakeRowsGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& features, const Tensor& rows) {
    context->save_for_backward({rows});
    context->saved_data["sources"] = features.sym_size(0);
    return TakeRows::call_below_autograd(features, rows);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const Grouping uses = group_into(context->get_saved_variables()[0],
                                     context->saved_data["sources"].toSymInt(), /*crowded=*/true);
    return {dynamic_scatter(grads[0], uses, "sum"), Tensor()};
  }
};

/// Checks that `features` has a row for each point, and returns those of all samples as a matrix.
Tensor features_of_points(const char* op, const Tensor& points, const Tensor& features) {
  Argument(op, "features", features)
      .dims(points.dim())
      .floating()
      .same_device(Argument(op, "points", points));
  for (int64_t axis = 0; axis + 1 < points.dim(); ++axis) {
    TORCH_CHECK(
        features.sym_size(axis).sym_eq(points.sym_size(axis)).expect_true(__FILE__, __LINE__), op,
        ": features must have a row for each of the points ", points.sym_sizes(), ", got shape ",
        features.sym_sizes());
  }
  return features.flatten(0, -2);
}

/// Views `pooled` [boxes * places, C] as [boxes, *places, C].
Tensor view_per_box(const Tensor& pooled, const Tensor& boxes, at::IntArrayRef places) {
  std::vector<c10::SymInt> shape(boxes.sym_sizes().begin(), boxes.sym_sizes().end() - 1);
  shape.insert(shape.end(), places.begin(), places.end());
  shape.push_back(pooled.sym_size(1));
  return pooled.view_symint(shape);
}

std::tuple<Tensor, Tensor> box_slots_kernel(const Tensor& points, const Tensor& boxes,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets,
                                            int64_t slots) {
  const CheckedScene scene(kRoiPoint, points, boxes, point_offsets, box_offsets);
  const int64_t most = kMaxRows / std::max<int64_t>(scene.box_count(), 1);
  TORCH_CHECK(slots >= 1 && slots <= most, kRoiPoint, ": num_points must be from 1 to ", most,
              " for ", scene.box_count(), " boxes, got ", slots);
  const auto [rows, counts] =
      box_slots_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets, slots);
  return {rows.view(shape_per_row(boxes, slots)), counts.view(shape_per_row(boxes))};
}
using BoxSlots = detail::Operator<"_box_slots", box_slots_kernel>;

std::tuple<Tensor, Tensor> roi_point_kernel(const Tensor& points, const Tensor& features,
                                            const Tensor& boxes, int64_t num_points,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets) {
  check_points_and_boxes(kRoiPoint, points, boxes);
  const Tensor sources = features_of_points(kRoiPoint, points, features);
  const auto [rows, counts] = BoxSlots::call(points, boxes, point_offsets, box_offsets, num_points);
  return {view_per_box(TakeRows::call(sources, rows.flatten()), boxes, num_points), counts};
}
using RoiPointPool = detail::Operator<"roi_point_pool", roi_point_kernel>;

/// Checks `grid`, and returns the number of cells in a box.
int64_t cells_per_box(at::IntArrayRef grid) {
  constexpr int64_t kMostOnAnAxis = int64_t{1} << 20;  // Every cell's number is exact in float32.
  const auto is_valid = [](int64_t size) { return size >= 1 && size <= kMostOnAnAxis; };
  TORCH_CHECK(grid.size() == 3 && std::all_of(grid.begin(), grid.end(), is_valid), kRoiAware,
              ": grid must have three sizes from 1 to ", kMostOnAnAxis, ", got ", grid);
  return c10::multiply_integers(grid);
}

std::tuple<Tensor, Tensor> box_cells_kernel(const Tensor& points, const Tensor& boxes,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets,
                                            at::IntArrayRef grid, int64_t capacity) {
  const CheckedScene scene(kRoiAware, points, boxes, point_offsets, box_offsets);
  TORCH_CHECK(cells_per_box(grid) <= kMaxRows / std::max<int64_t>(scene.box_count(), 1), kRoiAware,
              ": grid must give at most ", kMaxRows, " cells in all, got ", grid, " for ",
              scene.box_count(), " boxes");
  TORCH_CHECK(capacity >= 0, kRoiAware, ": max_points must not be negative, got ", capacity);
  return box_cells_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets, grid,
                        std::min(capacity, kMaxRows));
}
using BoxCells = detail::Operator<"_box_cells", box_cells_kernel>;

/// Also returns the rows that the boxes hold, since torch.export refuses an operator that keeps a
/// data-dependent size to itself.
std::tuple<Tensor, Tensor> roi_aware_kernel(const Tensor& points, const Tensor& features,
                                            const Tensor& boxes, at::IntArrayRef grid,
                                            std::string_view reduce,
                                            std::optional<int64_t> max_points,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets) {
  constexpr int64_t kCrowd = 1024;  // Fewer points in a cell are not worth sharing among threads.
  check_points_and_boxes(kRoiAware, points, boxes);
  Tensor sources = features_of_points(kRoiAware, points, features);
  if (parse_reduction(kRoiAware, "reduce", reduce) == MEAN) {
    sources = widened(sources);  // Or each cell's share of a gradient would be rounded by itself.
  }
  const int64_t capacity = max_points.value_or(kMaxRows);
  const auto [rows, cells] =
      BoxCells::call(points, boxes, point_offsets, box_offsets, grid, capacity);
  const c10::SymInt box_count = boxes.sym_size(-2) * (boxes.dim() == 3 ? boxes.sym_size(0) : 1);
  const Grouping by_cell = group_into(cells, box_count * cells_per_box(grid), capacity >= kCrowd);
  const Tensor pooled = dynamic_scatter(TakeRows::call(sources, rows), by_cell, reduce);
  return {view_per_box(pooled.to(features.scalar_type()), boxes, grid), rows};
}
using RoiAwarePool = detail::Operator<"_roi_aware_pool", roi_aware_kernel>;

}  // namespace
}  // namespace voxops::regions

namespace voxops {

at::Tensor roi_aware_pool(const at::Tensor& points, const at::Tensor& features,
                          const at::Tensor& boxes, std::array<int64_t, 3> grid,
                          const RoiAwareOptions& options, const SceneOffsets& offsets) {
  return std::get<0>(regions::RoiAwarePool::call(points, features, boxes, grid, options.reduce,
                                                 options.max_points, offsets.points,
                                                 offsets.boxes));
}

RoiPoints roi_point_pool(const at::Tensor& points, const at::Tensor& features,
                         const at::Tensor& boxes, int64_t num_points, const SceneOffsets& offsets) {
  auto [pooled, counts] = regions::RoiPointPool::call(points, features, boxes, num_points,
                                                      offsets.points, offsets.boxes);
  return {.features = pooled, .counts = counts};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.regions");
  regions::TakeRows::define<regions::TakeRowsGradient>(
      library, {"(Tensor features, Tensor rows) -> Tensor"});
  regions::BoxSlots::define(
      library, {"(Tensor points, Tensor boxes, Tensor? point_offsets, Tensor? box_offsets,"
                " int slots) -> (Tensor rows, Tensor counts)"});
  regions::BoxCells::define(
      library, {"(Tensor points, Tensor boxes, Tensor? point_offsets, Tensor? box_offsets,"
                " int[] grid, int capacity) -> (Tensor rows, Tensor cells)"});
  regions::RoiPointPool::define_composite(
      library, {"(Tensor points, Tensor features, Tensor boxes, int num_points,"
                " Tensor? point_offsets=None, Tensor? box_offsets=None)"
                " -> (Tensor pooled, Tensor counts)"});
  regions::RoiAwarePool::define_composite(
      library, {"(Tensor points, Tensor features, Tensor boxes, int[] grid, str reduce,"
                " int? max_points, Tensor? point_offsets, Tensor? box_offsets)"
                " -> (Tensor pooled, Tensor rows)"});
}

}  // namespace voxops
