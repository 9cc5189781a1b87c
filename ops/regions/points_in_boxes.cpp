#include "voxops/ops/common/argument.h"
#include "voxops/ops/common/operator.h"
#include "voxops/ops/regions/checked_scene.h"
#include "voxops/ops/regions/regions.h"
#include "voxops/ops/regions/regions_impl.h"

namespace voxops::regions {
namespace {

using at::Tensor;

Tensor first_box_kernel(const Tensor& points, const Tensor& boxes,
                        const std::optional<Tensor>& point_offsets,
                        const std::optional<Tensor>& box_offsets) {
  const CheckedScene scene("points_in_boxes", points, boxes, point_offsets, box_offsets);
  return first_box_impl(scene.points, scene.boxes, scene.point_offsets, scene.box_offsets)
      .view(shape_per_row(points));
}
using FirstBox = detail::Operator<"points_in_boxes", first_box_kernel>;

/// mmcv's mask is int32, and converting one would cost more than making it.
Tensor box_mask_kernel(const Tensor& points, const Tensor& boxes, bool as_int32) {
  const CheckedScene scene("points_in_boxes_mask", points, boxes, {}, {});
  return box_mask_impl(scene.points, scene.boxes, as_int32 ? at::kInt : at::kBool)
      .view(shape_per_row(points, boxes.size(-2)));
}
using BoxMask = detail::Operator<"_box_mask", box_mask_kernel>;

/// On a GPU, torch's calls for this conversion would take longer than the point test itself.
Tensor centre_boxes_kernel(const Tensor& boxes) {
  Argument("centre_boxes", "boxes", boxes).floating();
  TORCH_CHECK(boxes.dim() > 0 && boxes.size(-1) == 7,
              "centre_boxes: boxes must have 7 columns, got shape ", boxes.sizes());
  return centre_boxes_impl(widened(boxes).contiguous());
}
using CentreBoxes = detail::Operator<"_centre_boxes", centre_boxes_kernel>;

}  // namespace
}  // namespace voxops::regions

namespace voxops {

at::Tensor points_in_boxes(const at::Tensor& points, const at::Tensor& boxes,
                           const SceneOffsets& offsets) {
  return regions::FirstBox::call(points, boxes, offsets.points, offsets.boxes);
}

at::Tensor points_in_boxes_mask(const at::Tensor& points, const at::Tensor& boxes) {
  return regions::BoxMask::call(points, boxes, /*as_int32=*/false);
}

TORCH_LIBRARY_FRAGMENT(voxops, library) {
  library.set_python_module("voxops._ops.regions");
  regions::FirstBox::define(library, {"(Tensor points, Tensor boxes, Tensor? point_offsets=None,"
                                      " Tensor? box_offsets=None) -> Tensor"});
  regions::CentreBoxes::define(library, {"(Tensor boxes) -> Tensor"});
  regions::BoxMask::define(library, {"(Tensor points, Tensor boxes, bool as_int32) -> Tensor"});
}

}  // namespace voxops
