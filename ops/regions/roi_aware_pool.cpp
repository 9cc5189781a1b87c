// RoI-aware pooling lists no pairs of points and boxes, whose number would depend on the data. Its
// backward pass tests the points again, and needs only a few numbers from each cell.

#include <torch/csrc/autograd/custom_function.h>

#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/gather.h"
#include "voxops/ops/common/limits.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/precision.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/regions/checked_scene.h"
#include "voxops/ops/regions/regions.h"
#include "voxops/ops/regions/regions_impl.h"

namespace voxops::regions {
namespace {

using at::Tensor;
using OptionalTensor = std::optional<Tensor>;
using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

constexpr const char* kRoiAware = "roi_aware_pool";

/// Checks `grid`, and returns the number of cells in all boxes.
int64_t check_and_count_cells(const CheckedScene& scene, at::IntArrayRef grid) {
  constexpr int64_t kMostOnAnAxis = int64_t{1} << 20;  // Every cell's number is exact in float32.
  const auto is_valid = [](int64_t size) { return size >= 1 && size <= kMostOnAnAxis; };
  TORCH_CHECK(grid.size() == 3 && std::all_of(grid.begin(), grid.end(), is_valid), kRoiAware,
              ": grid must have three sizes from 1 to ", kMostOnAnAxis, ", got ", grid);
  const int64_t per_box = c10::multiply_integers(grid);
  TORCH_CHECK(per_box <= detail::most_rows_for_each(scene.box_count()), kRoiAware,
              ": grid must give at most ", kMaxRows, " cells in all, got ", grid, " for ",
              scene.box_count(), " boxes");
  return per_box * scene.box_count();
}

at::DimVector pooled_shape(const Tensor& boxes, at::IntArrayRef grid, int64_t channels) {
  return shape_per_row(boxes, {grid[0], grid[1], grid[2], channels});
}

std::tuple<Tensor, Tensor, Tensor> roi_aware_kernel(const Tensor& points, const Tensor& features,
                                                    const Tensor& boxes, at::IntArrayRef grid,
                                                    std::string_view reduce,
                                                    std::optional<int64_t> max_points,
                                                    const OptionalTensor& point_offsets,
                                                    const OptionalTensor& box_offsets) {
  const CheckedScene scene(kRoiAware, points, boxes, point_offsets, box_offsets);
  const Tensor sources = widened(features_of_points(kRoiAware, points, features)).contiguous();
  check_and_count_cells(scene, grid);
  const int64_t capacity = std::min(max_points.value_or(kMaxRows), kMaxRows);
  TORCH_CHECK(capacity >= 0, kRoiAware, ": max_points must not be negative, got ", capacity);
  const auto [pooled, counts, decisive_rows] =
      pool_cells_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets, sources,
                      grid, capacity, parse_reduction(kRoiAware, "reduce", reduce));
  return {pooled.to(features.scalar_type()).view(pooled_shape(boxes, grid, sources.size(1))),
          counts, decisive_rows};
}
using RoiAwarePool = detail::Operator<"_roi_aware_pool", roi_aware_kernel>;

Tensor roi_aware_backward_kernel(const Tensor& grad, const Tensor& counts,
                                 const Tensor& decisive_rows, const Tensor& points,
                                 const Tensor& boxes, at::IntArrayRef grid, std::string_view reduce,
                                 std::optional<int64_t> /*max_points*/,
                                 const OptionalTensor& point_offsets,
                                 const OptionalTensor& box_offsets) {
  const CheckedScene scene(kRoiAware, points, boxes, point_offsets, box_offsets);
  const reduce_t reduction = parse_reduction(kRoiAware, "reduce", reduce);
  const int64_t cells = check_and_count_cells(scene, grid);
  const Argument of_pooled(kRoiAware, "grad", grad);
  const int64_t channels = grad.dim() > 0 ? grad.size(-1) : 0;
  of_pooled.floating().shape(pooled_shape(boxes, grid, channels));
  Argument(kRoiAware, "counts", counts).dtype(at::kInt).shape({cells});
  Argument(kRoiAware, "decisive_rows", decisive_rows)
      .dtype(at::kInt)
      .shape({cells, reduction == MAX ? channels : 1});
  return pool_cells_backward_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets,
                                  widened(grad).contiguous().view({cells, channels}),
                                  counts.contiguous(), decisive_rows.contiguous(), grid, reduction)
      .to(grad.scalar_type())
      .view(shape_per_row(points, channels));
}
using RoiAwareBackward = detail::Operator<"_roi_aware_pool_backward", roi_aware_backward_kernel>;

/// The arguments of the backward operator after `grad`, which both derivatives keep.
struct SavedPooling {
  Tensor counts;
  Tensor decisive_rows;
  Tensor points;
  Tensor boxes;
  std::vector<int64_t> grid;
  std::string reduce;
  std::optional<int64_t> max_points;
  OptionalTensor point_offsets;
  OptionalTensor box_offsets;

  void save_in(AutogradContext* context) const {
    context->save_for_backward({counts, decisive_rows, points, boxes,
                                point_offsets.value_or(Tensor()), box_offsets.value_or(Tensor())});
    context->saved_data["grid"] = grid;
    context->saved_data["reduce"] = reduce;
    context->saved_data["max_points"] = max_points;
  }

  static SavedPooling from(AutogradContext* context) {
    const variable_list saved = context->get_saved_variables();
    return {.counts = saved[0],
            .decisive_rows = saved[1],
            .points = saved[2],
            .boxes = saved[3],
            .grid = context->saved_data["grid"].toIntVector(),
            .reduce = context->saved_data["reduce"].toStringRef(),
            .max_points = context->saved_data["max_points"].toOptional<int64_t>(),
            .point_offsets = detail::if_defined(saved[4]),
            .box_offsets = detail::if_defined(saved[5])};
  }
};

struct RoiAwareGradient : torch::autograd::Function<RoiAwareGradient> {
  static variable_list forward(AutogradContext* context, const Tensor& points,
                               const Tensor& features, const Tensor& boxes, at::IntArrayRef grid,
                               std::string_view reduce, std::optional<int64_t> max_points,
                               const OptionalTensor& point_offsets,
                               const OptionalTensor& box_offsets) {
    const auto [pooled, counts, decisive_rows] = RoiAwarePool::call_below_autograd(
        points, features, boxes, grid, reduce, max_points, point_offsets, box_offsets);
    SavedPooling{counts,     decisive_rows, points,     boxes, grid.vec(), std::string(reduce),
                 max_points, point_offsets, box_offsets}
        .save_in(context);
    context->set_materialize_grads(false);  // Or autograd would make zeros for the integers.
    if (!features.requires_grad()) {
      context->mark_non_differentiable({pooled});
    }
    return {pooled, counts, decisive_rows};
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    variable_list result(8);
    if (grads[0].defined()) {
      const SavedPooling saved = SavedPooling::from(context);
      result[1] = RoiAwareBackward::call(grads[0], saved.counts, saved.decisive_rows, saved.points,
                                         saved.boxes, saved.grid, saved.reduce, saved.max_points,
                                         saved.point_offsets, saved.box_offsets);
    }
    return result;
  }
};

/// The gradient is linear, and its adjoint is the pooling itself with the winners held fixed.
struct RoiAwareBackwardGradient : torch::autograd::Function<RoiAwareBackwardGradient> {
  static Tensor forward(AutogradContext* context, const Tensor& grad, const Tensor& counts,
                        const Tensor& decisive_rows, const Tensor& points, const Tensor& boxes,
                        at::IntArrayRef grid, std::string_view reduce,
                        std::optional<int64_t> max_points, const OptionalTensor& point_offsets,
                        const OptionalTensor& box_offsets) {
    SavedPooling{counts,     decisive_rows, points,     boxes, grid.vec(), std::string(reduce),
                 max_points, point_offsets, box_offsets}
        .save_in(context);
    context->saved_data["shape"] = grad.sym_sizes();
    return RoiAwareBackward::call_below_autograd(grad, counts, decisive_rows, points, boxes, grid,
                                                 reduce, max_points, point_offsets, box_offsets);
  }

  static variable_list backward(AutogradContext* context, const variable_list& grads) {
    const SavedPooling saved = SavedPooling::from(context);
    variable_list result(10);
    if (saved.reduce == "max") {
      result[0] = detail::gather_winners(grads[0].flatten(0, -2), saved.decisive_rows)
                      .view_symint(context->saved_data["shape"].toSymIntVector());
    } else {
      result[0] = roi_aware_pool(saved.points, grads[0], saved.boxes,
                                 {saved.grid[0], saved.grid[1], saved.grid[2]},
                                 {.reduce = saved.reduce, .max_points = saved.max_points},
                                 {.points = saved.point_offsets, .boxes = saved.box_offsets});
    }
    return result;
  }
};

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

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.regions");
  regions::RoiAwarePool::define<regions::RoiAwareGradient>(
      library, {"(Tensor points, Tensor features, Tensor boxes, int[] grid, str reduce,"
                " int? max_points, Tensor? point_offsets, Tensor? box_offsets)"
                " -> (Tensor pooled, Tensor counts, Tensor decisive_rows)"});
  regions::RoiAwareBackward::define<regions::RoiAwareBackwardGradient>(
      library, {"(Tensor grad, Tensor counts, Tensor decisive_rows, Tensor points, Tensor boxes,"
                " int[] grid, str reduce, int? max_points, Tensor? point_offsets,"
                " Tensor? box_offsets) -> Tensor"});
}

}  // namespace voxops
