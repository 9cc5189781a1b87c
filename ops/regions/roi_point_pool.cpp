// RoI-point pooling first finds which rows go where, from positions alone, and then gathers them.

#include "voxops/ops/common/operator.h"
#include "voxops/ops/common/row_counts.h"
#include "voxops/ops/gather/gather.h"
#include "voxops/ops/regions/checked_scene.h"
#include "voxops/ops/regions/regions.h"
#include "voxops/ops/regions/regions_impl.h"

namespace voxops::regions {
namespace {

using at::Tensor;

constexpr const char* kRoiPoint = "roi_point_pool";

// NOLINTBEGIN(performance-unnecessary-value-param): the dispatcher passes SymInt by value.
std::tuple<Tensor, Tensor> box_slots_kernel(const Tensor& points, const Tensor& boxes,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets,
                                            c10::SymInt num_points) {
  const int64_t slots = num_points.expect_int();
  const CheckedScene scene(kRoiPoint, points, boxes, point_offsets, box_offsets);
  const int64_t most = detail::most_rows_for_each(scene.box_count());
  TORCH_CHECK(slots >= 1 && slots <= most, kRoiPoint, ": num_points must be from 1 to ", most,
              " for ", scene.box_count(), " boxes, got ", slots);
  const auto [rows, counts] =
      box_slots_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets, slots);
  return {rows.view(shape_per_row(boxes, slots)), counts.view(shape_per_row(boxes))};
}
using BoxSlots = detail::Operator<"_box_slots", box_slots_kernel>;

std::tuple<Tensor, Tensor> roi_point_kernel(const Tensor& points, const Tensor& features,
                                            const Tensor& boxes, c10::SymInt num_points,
                                            const std::optional<Tensor>& point_offsets,
                                            const std::optional<Tensor>& box_offsets) {
  check_points_and_boxes(kRoiPoint, points, boxes);
  const Tensor sources = features_of_points(kRoiPoint, points, features);
  const auto [rows, counts] = BoxSlots::call(points, boxes, point_offsets, box_offsets, num_points);
  return {gather(sources, rows), counts};
}
using RoiPointPool = detail::Operator<"roi_point_pool", roi_point_kernel>;
// NOLINTEND(performance-unnecessary-value-param)

}  // namespace
}  // namespace voxops::regions

namespace voxops {

RoiPoints roi_point_pool(const at::Tensor& points, const at::Tensor& features,
                         const at::Tensor& boxes, int64_t num_points, const SceneOffsets& offsets) {
  auto [pooled, counts] = regions::RoiPointPool::call(points, features, boxes, num_points,
                                                      offsets.points, offsets.boxes);
  return {.features = pooled, .counts = counts};
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.regions");
  regions::BoxSlots::define(
      library, {"(Tensor points, Tensor boxes, Tensor? point_offsets, Tensor? box_offsets,"
                " SymInt slots) -> (Tensor rows, Tensor counts)"});
  regions::RoiPointPool::define_composite(
      library, {"(Tensor points, Tensor features, Tensor boxes, SymInt num_points,"
                " Tensor? point_offsets=None, Tensor? box_offsets=None)"
                " -> (Tensor pooled, Tensor counts)"});
}

}  // namespace voxops
