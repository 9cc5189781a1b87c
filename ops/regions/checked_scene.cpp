#include "voxops/ops/regions/checked_scene.h"

#include "voxops/ops/common/checked_batch.h"

namespace voxops::regions {

void check_points_and_boxes(const char* op, const at::Tensor& points, const at::Tensor& boxes) {
  detail::check_batch_rows(op, "points", points, 3, 3);
  detail::check_batch_rows(op, "boxes", boxes, 7, 7);
  detail::check_same_batch(op, points, "boxes", boxes);
}

at::Tensor features_of_points(const char* op, const at::Tensor& points,
                              const at::Tensor& features) {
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

CheckedScene::CheckedScene(const char* op, const at::Tensor& given_points,
                           const at::Tensor& given_boxes,
                           const std::optional<at::Tensor>& given_point_offsets,
                           const std::optional<at::Tensor>& given_box_offsets) {
  check_points_and_boxes(op, given_points, given_boxes);
  const auto [point_batch, box_batch] =
      detail::checked_batches(op, {"points", given_points, "point_offsets", given_point_offsets},
                              {"boxes", given_boxes, "box_offsets", given_box_offsets});
  points = point_batch.rows;
  boxes = box_batch.rows;
  point_offsets = point_batch.offsets;
  box_offsets = box_batch.offsets;
}

}  // namespace voxops::regions
